// Attribution, run limits and pacing, on the lagging meter.
import type { Budget } from '../../src/usage/budget-types.js'
import { Random } from './random.js'
import type { Request, Workload } from './workload.js'
import { World } from './world.js'

const WEEK_MS = 7 * 86_400_000
export const RATES = [1.6, 3.6, 8.9]

const createWorld = (seed: number): World => new World({ seed, pointsPerUsd: Number(RATES[seed % RATES.length]) })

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
  const [world, random] = [createWorld(seed), new Random(seed + 1e6)]
  const tasks = Array.from({ length: taskCount }, (_, index) =>
    drawTask(workload, random, 2 + (12 * index) / taskCount, world.pointsPerUsd),
  )
  const results = await world.clock.runUntil(Promise.all(tasks.map((task) => world.runTask(task, undefined))))
  return results.map(({ points, estimatedPoints }) => Math.abs(estimatedPoints - points) <= Math.max(0.2 * points, 1))
}

/** Returns by how many points `unattributed` misses 15 points of use elsewhere between two runs. */
export async function simulateUseElsewhere(workload: Workload, seed: number): Promise<number> {
  const [world, random] = [createWorld(seed), new Random(seed + 1e6)]
  const runTask = () =>
    world.clock.runUntil(world.runTask(drawTask(workload, random, 10, world.pointsPerUsd), undefined, 'task'))
  await runTask()
  await world.clock.advance(1_800_000)
  world.plan.set('five_hour', world.percent + 15)
  await runTask()
  return Math.abs(Number(world.account.getUsageByLabel().five_hour?.unattributed) - 15)
}

/** A task that never ends, with a run limit of 10, beside three tasks of 4 points under the same limit. */
export async function simulateRunaway(
  workload: Workload,
  seed: number,
): Promise<{ pointsPerUsd: number; runawayPoints: number; finishedCount: number }> {
  const [world, random] = [createWorld(seed), new Random(seed + 1e6)]
  function* generateEndlessTask(): Generator<Request> {
    for (;;) yield* workload(random)
  }
  const others = Array.from({ length: 3 }, () => drawTask(workload, random, 4, world.pointsPerUsd))
  const [runaway, ...results] = await world.clock.runUntil(
    Promise.all([generateEndlessTask(), ...others].map((task) => world.runTask(task, { maxRunPercent: 10 }))),
  )
  return {
    pointsPerUsd: world.pointsPerUsd,
    runawayPoints: Number(runaway?.points),
    finishedCount: results.filter(({ refusal }) => !refusal).length,
  }
}

/** A week with a queue that is never empty, limit 90 and margin 5. The weekly rate is an eighth of the five-hour one. */
export async function simulateWeek(
  workload: Workload,
  seed: number,
): Promise<{ usedPoints: number; maxPointsAboveLine: number }> {
  const world = new World({ seed, pointsPerUsd: Number(RATES[seed % RATES.length]) / 8, window: 'seven_day' })
  const [random, startMs] = [new Random(seed + 1e6), world.clock.now()]
  const budget: Budget = { maxPercent: 90, maxAheadOfPace: 5, whenSpent: 'wait', maxWaitMs: WEEK_MS }
  const runQueue = async (): Promise<void> => {
    while (world.clock.now() < startMs + WEEK_MS) await world.runTask(workload(random), budget)
  }
  await world.clock.runUntil(runQueue())
  const ends = world.ends.filter(({ atMs }) => atMs < startMs + WEEK_MS)
  const getLinePercent = (atMs: number): number => Math.min((90 * (atMs - startMs)) / WEEK_MS + 5, 90)
  return {
    usedPoints: Number(ends.at(-1)?.percent),
    maxPointsAboveLine: Math.max(...ends.map(({ percent, atMs }) => percent - getLinePercent(atMs)), 0),
  }
}
