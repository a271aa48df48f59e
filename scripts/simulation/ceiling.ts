// How well a limit holds, beside stopping on the reading.
import { computeMedian } from '../bench/statistics.js'
import { Random } from './random.js'
import type { Workload } from './workload.js'
import { World } from './world.js'

export type Cell = { pointsPerUsd: number; workerCount: number; limit: number }
export type Strategy = 'reading' | 'estimate'
export type CellResult = {
  meanPointsOver: number
  /** The number of runs in which a request began over the limit. */
  lateCount: number
  medianPointsUnused: number
  msPerPoint: number
  /** The time to come within `FAR_POINTS` of the limit. */
  farMs: number
}

const FAR_POINTS = 30

const computeMean = (values: readonly number[]): number =>
  values.reduce((total, value) => total + value, 0) / values.length

async function simulateRun(
  { pointsPerUsd, workerCount, limit }: Cell,
  strategy: Strategy,
  workload: Workload,
  seed: number,
) {
  const world = new World({ seed, pointsPerUsd })
  const startMs = world.clock.now()
  let reading = 0
  const runWorker = async (index: number): Promise<void> => {
    const random = new Random(seed * 100 + index + 1)
    for (;;) {
      const requests = workload(random)
      if (strategy === 'estimate') {
        if ((await world.runTask(requests, { maxPercent: limit })).refusal) return
        continue
      }
      for (const request of requests) {
        if (reading >= limit) return
        await world.send(request, ({ readings }) => {
          reading = Math.max(reading, 100 * Number(readings[0]?.utilization))
        })
        await world.runTool()
      }
    }
  }
  await world.clock.runUntil(Promise.all(Array.from({ length: workerCount }, (_, index) => runWorker(index))))
  const far = world.starts.find(({ percent }) => percent >= limit - FAR_POINTS) ?? world.starts.at(-1)
  return {
    percent: world.percent,
    isLate: world.starts.some(({ percent }) => percent >= limit),
    durationMs: world.clock.now() - startMs,
    farMs: Number(far?.atMs) - startMs,
  }
}

export async function simulateCell(
  cell: Cell,
  strategy: Strategy,
  workload: Workload,
  firstSeed: number,
  runCount: number,
): Promise<CellResult> {
  const runs = []
  for (let seed = firstSeed; seed < firstSeed + runCount; seed++)
    runs.push(await simulateRun(cell, strategy, workload, seed))
  return {
    meanPointsOver: computeMean(runs.map(({ percent }) => Math.max(percent - cell.limit, 0))),
    lateCount: runs.filter(({ isLate }) => isLate).length,
    medianPointsUnused: computeMedian(runs.map(({ percent }) => Math.max(cell.limit - percent, 0))),
    msPerPoint: computeMean(runs.map(({ durationMs }) => durationMs)) / computeMean(runs.map(({ percent }) => percent)),
    farMs: computeMean(runs.map(({ farMs }) => farMs)),
  }
}
