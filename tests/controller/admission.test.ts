import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { captureWarnings } from '../account-harness.js'
import { createFleet, DAY, FABLE, HOUR, MINUTE, OPUS, SECOND, WAIT } from './harness.js'

const LIMIT = { maxPercent: 90 }
const startRuns = (fleet, count: number, ...parameters) =>
  Array.from({ length: count }, () => fleet.startRun(...parameters))

describe('probe', () => {
  it('five runs on an empty account whose plan is over the limit make one request', async () => {
    const fleet = createFleet({ five_hour: { percent: 95 } })
    const refusals = await fleet.finish(...startRuns(fleet, 5, LIMIT).map((run) => run.sendMany(3)))
    expect(refusals.map(({ state }) => state.state)).toEqual(Array(5).fill('spent'))
    expect(fleet.requests).toHaveLength(1)
  })

  it('after a wait, a login that can refresh sends nothing into a window that other use has filled', async () => {
    const fleet = createFleet({ five_hour: { percent: 95, reset: '+1h' }, seven_day: { percent: 50 } })
    const runs = startRuns(fleet, 3, WAIT, { canRefresh: true }).map((run) => run.sendMany(3))
    await fleet.clock.advance(MINUTE)
    fleet.plan.set('seven_day', 100)
    const refusals = await fleet.finish(...runs)
    expect(refusals.map(({ state }) => state.windows)).toEqual(Array(3).fill(['seven_day']))
    expect(fleet.requests).toEqual([])
  })

  it('own-usage: paid headers that repeat after their reset get one probe per delay, which doubles up to an hour', async () => {
    const fleet = createFleet({ five_hour: { percent: 100, reset: '+1m' } })
    const run = fleet.startRun({ ...WAIT, maxWaitMs: 4 * HOUR })
    await fleet.finish(run.send())
    fleet.state.headers = { unified: fleet.requests[0].unified, isPaid: true }
    expect((await fleet.finish(run.sendMany(100))).state.state).toBe('spent')
    const delays = fleet.requests.slice(2).map(({ atMs }, index) => atMs - fleet.requests[index + 1].atMs)
    expect(delays.map((delayMs) => Math.round(delayMs / MINUTE))).toEqual([1, 2, 4, 8, 16, 32, 60, 60])
  })

  it.each([
    ['is lifted by one request', false, 2],
    ['is kept if that request could be paid', true, 1],
  ])('no-lockout: a reading older than six hours %s', async (_name, overage, requestCount) => {
    const fleet = createFleet({ seven_day: { percent: 95 } }, { overage })
    await fleet.finish(fleet.startRun(LIMIT).send())
    fleet.plan.set('seven_day', 0)
    await fleet.clock.advance(5 * HOUR)
    expect(await fleet.finish(fleet.startRun(LIMIT).send())).toBeDefined()
    await fleet.clock.advance(2 * HOUR)
    await fleet.finish(fleet.startRun(LIMIT).send())
    expect(fleet.requests).toHaveLength(requestCount)
  })

  it('no-lockout: the probe of a stale reading does not pass a gate that has failed', async () => {
    const fleet = createFleet({ seven_day: { percent: 95 } }, { overage: false })
    await fleet.finish(fleet.startRun(LIMIT).send())
    await fleet.clock.advance(7 * HOUR)
    const run = fleet.startRun(LIMIT)
    run.controller.fail('a test')
    expect((await fleet.finish(run.send())).state).toEqual({ state: 'unknown' })
  })
})

describe('wait', () => {
  it('resumes two seconds after the reset', async () => {
    const fleet = createFleet({ five_hour: { percent: 89, reset: '+1h' } })
    await fleet.finish(fleet.startRun(WAIT).sendMany(2))
    expect(fleet.requests.map(({ atMs }) => atMs)).toEqual([0, HOUR + 2 * SECOND])
  })

  it('stops at once if the wait would pass what is left of maxWaitMs', async () => {
    const fleet = createFleet({ five_hour: { percent: 45, perResponse: 45, reset: '+2h' } })
    const refusal = await fleet.finish(fleet.startRun(WAIT).sendMany(9))
    expect({ state: refusal.state.state, requests: fleet.requests.length }).toEqual({ state: 'spent', requests: 3 })
    expect(fleet.getElapsedMs()).toBeLessThan(2 * HOUR + MINUTE)
  })

  it('ends as soon as the account shows room', async () => {
    const fleet = createFleet({ five_hour: { percent: 95 } })
    const waiting = fleet.startRun(WAIT).sendMany(2)
    await fleet.clock.advance(MINUTE)
    fleet.plan.set('five_hour', 5)
    await fleet.finish(fleet.startRun().send(), waiting)
    expect(fleet.getElapsedMs()).toBeLessThan(2 * MINUTE)
  })

  it('own-usage: forget() does not lift what a waiting run has seen', async () => {
    const fleet = createFleet({ five_hour: { percent: 100 } })
    void fleet.startRun(WAIT).sendMany(40)
    await fleet.clock.advance(MINUTE)
    await (await fleet.loadAccount()).forget()
    await fleet.clock.advance(HOUR)
    expect(fleet.countPaid()).toBe(1)
  })
})

describe('scope', () => {
  it('a paid Opus run stays stopped while a Sonnet run is served', async () => {
    const fleet = createFleet({ five_hour: { perResponse: 0 }, seven_day_opus: { percent: 100 } })
    const [opus, sonnet] = [fleet.startRun(LIMIT, { model: OPUS }), fleet.startRun(LIMIT)]
    for (let round = 0; round < 5; round++) {
      await fleet.finish(opus.send())
      expect(await fleet.finish(sonnet.send())).toBeUndefined()
    }
    expect(fleet.countPaid()).toBe(1)
  })

  it.each([
    ["Fable's full window", { model: FABLE }],
    ['a fast response, whose reset is in 20 days,', { isFast: true }],
  ])('%s does not hold a Sonnet run', async (_name, scope) => {
    const fleet = createFleet({ five_hour: {}, seven_day_overage_included: { percent: 100 } })
    await fleet.finish(fleet.startRun(undefined, scope).send())
    expect(fleet.countPaid()).toBe(1)
    expect(await fleet.finish(fleet.startRun(LIMIT).sendMany(3))).toBeUndefined()
  })

  it("a refresh never moves a 429's resumesAt later", async () => {
    const fleet = createFleet({ five_hour: { percent: 100, reset: '+1h' } }, { overage: false })
    await fleet.finish(fleet.startRun().send())
    const resumesAt = new Date(fleet.clock.now() - fleet.getElapsedMs() + HOUR).toISOString()
    const { controller } = fleet.startRun(LIMIT)
    const readings = [{ kind: 'five_hour', utilization: 1, resetsAt: fleet.clock.now() / 1000 + 3.5 * 3600 }]
    const timing = { startedAtMs: fleet.clock.now(), arrivedAtMs: fleet.clock.now() + 1 }
    await fleet.finish(controller.waitForRoom({}))
    controller.report({ readings, refresh: { idleWindows: [] } }, timing)
    expect(controller.getState()).toMatchObject({ state: 'spent', resumesAt })
  })

  it('allowOverage lets a full window be paid for', async () => {
    const fleet = createFleet({ five_hour: { percent: 100 } })
    expect(await fleet.finish(fleet.startRun({ allowOverage: true }).sendMany(3))).toBeUndefined()
    expect(fleet.countPaid()).toBe(3)
  })
})

describe('fail-closed', () => {
  it('a limit on five_hour is unknown on a plan with only a weekly window, and a bare number is not', async () => {
    const fleet = createFleet({ seven_day: {} })
    const refusal = await fleet.finish(fleet.startRun({ maxPercent: { five_hour: 50 } }).sendMany(3))
    expect(refusal.message).toContain('five_hour, which this plan does not have')
    expect(await fleet.finish(fleet.startRun({ maxPercent: 50 }).sendMany(3))).toBeUndefined()
  })

  it('a store that fails stops a new run at once, and a running one after 30 s', async () => {
    captureWarnings()
    const fleet = createFleet({ five_hour: { perResponse: 0 } })
    const run = fleet.startRun(LIMIT)
    await fleet.finish(run.send())
    fleet.state.isStoreDown = true
    expect((await fleet.finish(fleet.startRun(LIMIT).send())).state).toEqual({ state: 'unknown' })
    expect((await fleet.finish(run.sendMany(100))).message).toContain('the store is down')
    expect(Math.round(fleet.getElapsedMs() / 10_000)).toBe(3)
  })
})

describe('reservation', () => {
  const LARGE_TOKENS = 100_000

  /** One run holds the only reservation that fits, and another is queued behind it. */
  async function startContention() {
    const fleet = createFleet({ five_hour: { percent: 80, perResponse: 0 } })
    await fleet.finish(fleet.startRun().send())
    const holder = fleet.startRun(LIMIT)
    const admission = await fleet.finish(holder.acquire(LARGE_TOKENS))
    const outcomes = []
    const queue = (name: string, budget = LIMIT) => {
      const run = fleet.startRun(budget)
      const queued = run.acquire(LARGE_TOKENS).then((outcome) => outcomes.push({ name, ...outcome }))
      return { run, queued }
    }
    return { fleet, holder, admission, outcomes, queue }
  }

  it('queues in order, for as long as a response takes, and that is neither a stop nor a wait', async () => {
    const { fleet, admission, outcomes, queue } = await startContention()
    const { run } = queue('first')
    await fleet.clock.advance(SECOND)
    queue('second')
    await fleet.clock.advance(10 * MINUTE)
    expect({ outcomes, state: run.controller.getState() }).toEqual({ outcomes: [], state: { state: 'ok' } })
    admission.release()
    await fleet.clock.advance(MINUTE)
    expect(outcomes).toMatchObject([{ name: 'first', type: 'admitted' }])
    outcomes[0].release()
    await fleet.clock.advance(SECOND)
    expect(outcomes).toMatchObject([{ name: 'first' }, { name: 'second', type: 'admitted' }])
  })

  it.each([0, HOUR, -HOUR])(
    'of a killed holder blocks for under 30 s with a clock step of %i ms, and still counts',
    async (stepMs) => {
      captureWarnings()
      const { fleet, holder, outcomes, queue } = await startContention()
      queue('first')
      await fleet.clock.advance(SECOND)
      holder.kill()
      fleet.clock.step(stepMs)
      await fleet.clock.advance(29 * SECOND)
      const { costs } = (await fleet.loadAccount()).replica.record.estimate
      expect({ decidedCount: outcomes.length, lastInput: costs.at(-1).input }).toEqual({
        decidedCount: 1,
        lastInput: expect.closeTo(0.1875, 2),
      })
    },
  )

  it.each([HOUR, -HOUR])('of a live holder admits nothing twice after a clock step of %i ms', async (stepMs) => {
    const { fleet, outcomes, queue } = await startContention()
    queue('first')
    await fleet.clock.advance(SECOND)
    fleet.clock.step(stepMs)
    await fleet.clock.advance(MINUTE)
    expect(outcomes.filter(({ type }) => type === 'admitted')).toEqual([])
  })

  it('of twenty concurrent requests whose cost explains nothing lets none begin over the limit', async () => {
    const fleet = createFleet({ five_hour: { percent: 84 } })
    await fleet.finish(...startRuns(fleet, 20, LIMIT).map((run) => run.sendMany(3, 0.0003)))
    expect(Math.max(...fleet.requests.map(({ percent }) => percent))).toBe(89)
  })

  it('is not admitted twice while the store is down', async () => {
    captureWarnings()
    const { fleet, outcomes, queue } = await startContention()
    queue('first')
    await fleet.clock.advance(SECOND)
    fleet.state.isStoreDown = true
    await fleet.clock.advance(30 * SECOND)
    expect(outcomes).toMatchObject([{ type: 'refused' }])
  })
})

describe('on a meter that lags', () => {
  const LAGGING = { chargeAt: 'end', wholePoints: true }

  it('ceiling: eight runs end under the limit, and the message has both numbers', async () => {
    const fleet = createFleet({ five_hour: { percent: 60, perMillionTokens: 8 } }, LAGGING)
    const refusals = await fleet.finish(...startRuns(fleet, 8, {}).map((run) => run.sendMany(100, 0.1)))
    expect(fleet.plan.percentOf('five_hour')).toBeGreaterThan(95)
    expect(fleet.plan.percentOf('five_hour')).toBeLessThanOrEqual(100)
    expect(refusals[0].message).toMatch(/five_hour is at 9\d% \(an estimated 10\d(\.\d)?% with the next request\)/)
  })

  it.each([3, 1 / 3])(
    'calibration: a rate that changes by a factor of %d is learned within one window',
    async (factor) => {
      const window = { perMillionTokens: 3, reset: '+2h' }
      const fleet = createFleet({ five_hour: window }, LAGGING)
      await fleet.finish(fleet.startRun(LIMIT).sendMany(2000, 0.05))
      window.perMillionTokens *= factor
      await fleet.clock.advance(2 * HOUR)
      await fleet.finish(fleet.startRun({ maxPercent: 80 }).sendMany(2000, 0.05))
      expect(fleet.plan.percentOf('five_hour')).toBeGreaterThan(77)
      expect(fleet.plan.percentOf('five_hour')).toBeLessThanOrEqual(80)
      const run = fleet.startRun()
      await fleet.finish(run.sendMany(10, 0.05))
      expect(run.controller.costs.getRunUsage().five_hour / (0.5 * window.perMillionTokens)).toBeCloseTo(1, 0)
    },
  )

  it('calibration: a burst of use elsewhere stops no run that has room', async () => {
    const fleet = createFleet({ five_hour: { perMillionTokens: 3 } }, LAGGING)
    const run = fleet.startRun(LIMIT)
    await fleet.finish(run.sendMany(20, 0.1))
    fleet.plan.set('five_hour', 70)
    expect(await fleet.finish(run.sendMany(50, 0.1))).toBeUndefined()
  })

  it('run-limit: stops one run, also under wait, with no resumesAt, and labels add up', async () => {
    const fleet = createFleet({ five_hour: { perMillionTokens: 3 } }, LAGGING)
    const budget = { maxRunPercent: 10, whenSpent: 'wait' }
    const [runaway, ordinary] = await fleet.finish(
      fleet.startRun(budget, { label: '__proto__' }).sendMany(1000, 0.1),
      fleet.startRun(budget).sendMany(20, 0.1),
    )
    expect({ state: runaway.state, ordinary }).toEqual({
      state: { state: 'spent', reason: 'run-limit', windows: ['five_hour'] },
    })
    expect(runaway.message).toMatch(/^This run's limit was reached/)
    const { labels, unattributed } = (await fleet.loadAccount()).getUsageByLabel().five_hour
    expect(Object.entries(labels)).toEqual([
      ['__proto__', expect.closeTo(8.5, -0.4)],
      ['(unlabelled)', expect.closeTo(6, 0)],
    ])
    expect(unattributed).toBe(0)
  })
})

describe('pacing', () => {
  it('a run that is ahead of its line waits until it leaves room for a point, and yields to a larger margin', async () => {
    const fleet = createFleet({ seven_day: { percent: 50, reset: '+3.5d' } })
    const run = fleet.startRun({ ...WAIT, maxAheadOfPace: 5, maxWaitMs: DAY })
    const paced = run.sendMany(2)
    await fleet.clock.advance(MINUTE)
    expect(run.controller.getState().state).toBe('waiting')
    expect((await fleet.loadAccount()).check({ maxPercent: 90, maxAheadOfPace: 15 })).toEqual({ state: 'ok' })
    await fleet.finish(paced)
    const linePercent = 50 + (90 * fleet.requests[1].atMs) / (7 * DAY)
    expect(linePercent).toBeGreaterThanOrEqual(52)
    expect(linePercent).toBeLessThan(54)
  })
})

it('gate: no order of events admits a request while a violation is known', async () => {
  captureWarnings()
  const runIndex = fc.nat(2)
  const event = fc.oneof(
    fc.record({ type: fc.constant('acquire'), run: runIndex }),
    fc.record({ type: fc.constant('report'), run: runIndex, rise: fc.nat(12) }),
    fc.record({ type: fc.constantFrom('settle', 'release', 'forget', 'toggle-store', 'abort'), run: runIndex }),
    fc.record({ type: fc.constant('advance'), durationMs: fc.constantFrom(1, SECOND, MINUTE) }),
  )
  const counts = { admitted: 0, refused: 0 }
  const property = fc.asyncProperty(fc.array(event, { minLength: 20, maxLength: 50 }), async (events) => {
    const fleet = createFleet({ five_hour: {} })
    const runs = [LIMIT, WAIT, LIMIT].map((budget) => ({ ...fleet.startRun(budget), open: [], knowsViolation: false }))
    const [resetsAt, late] = [fleet.clock.now() / 1000 + 5 * 3600, []]
    let percent = 78
    for (const { type, run: index = 0, rise, durationMs = 5 } of events) {
      const run = runs[index]
      if (type === 'acquire') {
        void run.acquire().then((outcome) => {
          counts[outcome.type]++
          if (outcome.type !== 'admitted') return
          run.open.push(outcome)
          if (run.knowsViolation) late.push(index)
        })
      } else if (type === 'report' && run.open.length > 0) {
        percent += rise
        const timing = { startedAtMs: fleet.clock.now() - 1, arrivedAtMs: fleet.clock.now() }
        run.open[0].report({ readings: [{ kind: 'five_hour', utilization: percent / 100, resetsAt }] }, timing)
        run.knowsViolation ||= percent >= 90
      } else if (type === 'settle' || type === 'release') run.open.shift()?.[type]()
      else if (type === 'forget') void run.client.account.forget()
      else if (type === 'toggle-store') fleet.state.isStoreDown = !fleet.state.isStoreDown
      else if (type === 'abort') run.controller.abortWaits()
      await fleet.clock.advance(durationMs)
      for (const other of runs) {
        const isSpent = other.client.account.current().rateLimits[0]?.percentUsed >= 90
        if (isSpent && other.controller.findRefusal({}) === undefined) late.push(other)
      }
    }
    expect(late).toEqual([])
  })
  await fc.assert(property, { seed: 15, numRuns: 150 })
  expect(Math.min(counts.admitted, counts.refused)).toBeGreaterThan(100)
})
