// Attribution, run limits and pacing, on the lagging meter.

import { CLASS_WEIGHTS } from '../../src/estimate/cost.js'
import type { Budget } from '../../src/limits/budget-types.js'
import { createWeightedMeter } from './meters.js'
import { Random } from './random.js'
import { createListPriceMeter, Simulation } from './simulation.js'
import { type Request, USD_PER_TOKEN, type Workload } from './workload.js'

const WEEK_MS = 7 * 86_400_000
const PUBLISHED_METER = createWeightedMeter(CLASS_WEIGHTS)
export const RATES = [1.6, 3.6, 8.9]

const getRate = (seed: number): number => Number(RATES[seed % RATES.length])
const createSimulation = (seed: number): Simulation =>
  new Simulation({ seed, meter: createListPriceMeter(getRate(seed)) })

/** Returns requests from consecutive sessions that use about `points`. A request that would use more is left out. */
function drawTask(workload: Workload, random: Random, points: number, pointsPerUsd: number): Request[] {
  const requests: Request[] = []
  for (let remainingUsd = points / pointsPerUsd, missCount = 0; missCount < 3; ) {
    for (const request of workload(random)) {
      if (request.usd > remainingUsd) {
        missCount++
        break
      }
      remainingUsd -= request.usd
      requests.push(request)
    }
  }
  return requests
}

/** Returns, for each of `taskCount` concurrent tasks, whether its `runUsage` is within 20% or one point. */
export async function simulateAttribution(workload: Workload, seed: number, taskCount: number): Promise<boolean[]> {
  const [simulation, random] = [createSimulation(seed), new Random(seed + 1e6)]
  const tasks = Array.from({ length: taskCount }, (_, index) =>
    drawTask(workload, random, 2 + (12 * index) / taskCount, getRate(seed)),
  )
  const results = await simulation.clock.runUntil(Promise.all(tasks.map((task) => simulation.runTask(task, {}))))
  return results.map(({ points, estimatedPoints }) => Math.abs(estimatedPoints - points) <= Math.max(0.2 * points, 1))
}

/** Returns by how many points `unattributed` misses 15 points of use elsewhere between two runs. */
export async function simulateUseElsewhere(workload: Workload, seed: number): Promise<number> {
  const [simulation, random] = [createSimulation(seed), new Random(seed + 1e6)]
  const runTask = () =>
    simulation.clock.runUntil(simulation.runTask(drawTask(workload, random, 10, getRate(seed)), { label: 'task' }))
  await runTask()
  await simulation.clock.advance(1_800_000)
  simulation.percent += 15
  await runTask()
  return Math.abs(Number(simulation.account.getUsageByLabel().five_hour?.unattributed) - 15)
}

/** A task that never ends, with a run limit of 10, beside three tasks of 4 points under the same limit. */
export async function simulateRunaway(
  workload: Workload,
  seed: number,
): Promise<{ pointsPerUsd: number; runawayPoints: number; finishedCount: number }> {
  const [simulation, random] = [createSimulation(seed), new Random(seed + 1e6)]
  function* generateEndlessTask(): Generator<Request> {
    for (;;) yield* workload(random)
  }
  const others = Array.from({ length: 3 }, () => drawTask(workload, random, 4, getRate(seed)))
  const [runaway, ...results] = await simulation.clock.runUntil(
    Promise.all(
      [generateEndlessTask(), ...others].map((task) => simulation.runTask(task, { budget: { maxRunPercent: 10 } })),
    ),
  )
  return {
    pointsPerUsd: getRate(seed),
    runawayPoints: Number(runaway?.points),
    finishedCount: results.filter(({ outcome }) => outcome === 'finished').length,
  }
}

/** A week with a queue that is never empty, limit 90 and margin 5. The weekly rate is an eighth of the five-hour one. */
export async function simulateWeek(
  workload: Workload,
  seed: number,
): Promise<{ usedPoints: number; maxPointsAboveLine: number }> {
  const simulation = new Simulation({ seed, meter: createListPriceMeter(getRate(seed) / 8), window: 'seven_day' })
  const [random, startMs] = [new Random(seed + 1e6), simulation.clock.now()]
  const budget: Budget = { maxPercent: 90, maxAheadOfPace: 5, whenSpent: 'wait', maxWaitMs: WEEK_MS }
  const runQueue = async (): Promise<void> => {
    while (simulation.clock.now() < startMs + WEEK_MS) await simulation.runTask(workload(random), { budget })
  }
  await simulation.clock.runUntil(runQueue())
  const ends = simulation.ends.filter(({ atMs }) => atMs < startMs + WEEK_MS)
  const getLinePercent = (atMs: number): number => Math.min((90 * (atMs - startMs)) / WEEK_MS + 5, 90)
  return {
    usedPoints: Number(ends.at(-1)?.percent),
    maxPointsAboveLine: Math.max(...ends.map(({ percent, atMs }) => percent - getLinePercent(atMs)), 0),
  }
}

/** Returns whether two runs of $4 each, one of cache reads and then one of output, get their real points within 20%. */
export async function simulateTokenClasses(seed: number): Promise<boolean[]> {
  const simulation = new Simulation({ seed, meter: PUBLISHED_METER })
  const outcomes: boolean[] = []
  for (const name of ['cacheRead', 'output'] as const) {
    const tokens = { input: 0, cacheRead: 0, cacheWrite: 0, output: 0, [name]: 0.05 / USD_PER_TOKEN[name] }
    const requests = Array.from({ length: 80 }, () => ({
      model: 'claude-sonnet',
      conversation: name,
      tokens,
      usd: 0.05,
    }))
    const { points, estimatedPoints } = await simulation.clock.runUntil(simulation.runTask(requests, {}))
    outcomes.push(Math.abs(estimatedPoints / points - 1) <= 0.2)
  }
  return outcomes
}
