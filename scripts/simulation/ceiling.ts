// How well a limit holds, beside stopping on the reading.
import { computeMedian } from '../bench/statistics.js'
import { Random } from './random.js'
import { type MeterModel, Simulation, type TaskResult } from './simulation.js'
import type { Request, Workload } from './workload.js'

export type Cell = { meter: MeterModel; workerCount: number; limit: number; percent?: number; workload: Workload }
/** `wrap-up`: the model needs one to four more requests after the note. `ignored`: it ignores the note. */
export type Strategy = 'reading' | 'estimate' | 'wrap-up' | 'ignored'
export type CellResult = {
  meanPointsOver: number
  /** The number of runs in which a request began over the limit. */
  lateCount: number
  medianPointsUnused: number
  msPerPoint: number
  /** The time to come within `FAR_POINTS` of the limit. */
  farMs: number
  /** Each task, with how far below the limit the window was when it ended. */
  tasks: (TaskResult & { pointsBelow: number })[]
}

const FAR_POINTS = 30

const computeMean = (values: readonly number[]): number =>
  values.reduce((total, value) => total + value, 0) / values.length

async function simulateRun(
  { meter, workerCount, limit, percent = 0, workload }: Cell,
  strategy: Strategy,
  seed: number,
) {
  const simulation = new Simulation({ seed, meter, percent })
  const startMs = simulation.clock.now()
  const tasks: CellResult['tasks'] = []
  let reading = 0
  const runOnReading = async (requests: readonly Request[]): Promise<boolean> => {
    for (const request of requests) {
      if (reading >= limit) return false
      await simulation.send(request, (_headers, value) => {
        reading = Math.max(reading, value)
      })
      await simulation.runTool()
    }
    return true
  }
  const runOnEstimate = async (requests: readonly Request[], finishRequestCount: number): Promise<boolean> => {
    const budget = { maxPercent: limit, wrapUp: strategy !== 'estimate' }
    const task = await simulation.runTask(requests, { budget, ...(strategy === 'wrap-up' && { finishRequestCount }) })
    tasks.push({ ...task, pointsBelow: limit - simulation.percent })
    return task.outcome !== 'refused' && !task.hasNote
  }
  const runWorker = async (index: number): Promise<void> => {
    const [random, modelRandom] = [new Random(seed * 100 + index + 1), new Random(seed * 100 + index + 51)]
    const runTask = strategy === 'reading' ? runOnReading : runOnEstimate
    while (await runTask(workload(random), 1 + Math.floor(modelRandom.next() * 4)));
  }
  await simulation.clock.runUntil(Promise.all(Array.from({ length: workerCount }, (_, index) => runWorker(index))))
  const { starts, clock } = simulation
  const far = starts.find((start) => start.percent >= limit - FAR_POINTS) ?? starts.at(-1)
  return {
    percent: simulation.percent,
    isLate: starts.some((start) => start.percent >= limit),
    durationMs: clock.now() - startMs,
    farMs: Number(far?.atMs) - startMs,
    tasks,
  }
}

export async function simulateCell(
  cell: Cell,
  strategy: Strategy,
  firstSeed: number,
  runCount: number,
): Promise<CellResult> {
  const runs = []
  for (let seed = firstSeed; seed < firstSeed + runCount; seed++) runs.push(await simulateRun(cell, strategy, seed))
  return {
    meanPointsOver: computeMean(runs.map(({ percent }) => Math.max(percent - cell.limit, 0))),
    lateCount: runs.filter(({ isLate }) => isLate).length,
    medianPointsUnused: computeMedian(runs.map(({ percent }) => Math.max(cell.limit - percent, 0))),
    msPerPoint:
      computeMean(runs.map(({ durationMs }) => durationMs)) /
      computeMean(runs.map(({ percent }) => percent - (cell.percent ?? 0))),
    farMs: computeMean(runs.map(({ farMs }) => farMs)),
    tasks: runs.flatMap(({ tasks }) => tasks),
  }
}
