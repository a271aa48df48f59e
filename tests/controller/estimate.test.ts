import { describe, expect, it } from 'vitest'
import { captureWarnings } from '../account-harness.js'
import { createFleet, HOUR, MINUTE, SECOND, SONNET, WAIT } from './harness.js'

const LAGGING = { chargeAt: 'end', wholePoints: true }
const createLaggingFleet = (window: object) => createFleet({ five_hour: { reset: '+5h', ...window } }, LAGGING)
const getPercent = (fleet) => fleet.plan.percentOf('five_hour')

describe('calibration', () => {
  it('a run limit holds after the rate has risen fivefold', async () => {
    const window = { reset: '+5h', perMillionTokens: 3 }
    const fleet = createFleet({ five_hour: window }, LAGGING)
    await fleet.finish(fleet.startRun().sendMany(100, 0.05))
    window.perMillionTokens *= 5
    const before = getPercent(fleet)
    expect((await fleet.finish(fleet.startRun({ maxRunPercent: 15 }).sendMany(100, 0.05))).state.reason).toBe(
      'run-limit',
    )
    expect(getPercent(fleet) - before).toBeCloseTo(14.5, -0.7)
  })

  it('a run that is alone is not stopped by the use elsewhere that an earlier one overlapped', async () => {
    const window = { reset: '+5h', perMillionTokens: 1, elsewherePerHour: 400 }
    const fleet = createFleet({ five_hour: window }, LAGGING)
    await fleet.finish(fleet.startRun().sendMany(100, 0.01))
    window.elsewherePerHour = 0
    const run = fleet.startRun({ maxRunPercent: 10 })
    expect(await fleet.finish(run.sendMany(100, 0.01))).toBeUndefined()
    expect(run.controller.costs.getRunUsage().five_hour).toBeLessThan(4)
  })

  it('attribution: equal requests get equal points, whatever the account learns between them', async () => {
    const fleet = createFleet({ seven_day: { percent: 10, perMillionTokens: 25 } }, LAGGING)
    const tokens = { input: 0, cacheRead: 0, cacheWrite: 0, output: 4000 }
    for (const label of ['early', 'late']) {
      const { controller } = fleet.startRun(undefined, { label })
      for (let index = 0; index < 12; index++) {
        const [admission, startedAtMs] = [await fleet.finish(controller.acquire({ model: SONNET })), fleet.clock.now()]
        const readings = [
          { kind: 'seven_day', utilization: (10 + (label === 'late' ? 6 : 0) + (index >> 1)) / 100, resetsAt: 2e9 },
        ]
        admission.report({ readings }, { startedAtMs, arrivedAtMs: startedAtMs })
        await fleet.clock.advance(SECOND)
        admission.settle({ tokens })
        await fleet.clock.advance(SECOND)
      }
    }
    const { early, late } = (await fleet.loadAccount()).getUsageByLabel().seven_day.labels
    expect([early, late]).toEqual([expect.closeTo(6, -0.3), early])
  })

  it("attribution: three runs get their points on a weekly window whose rate is far above the prior's", async () => {
    const fleet = createFleet({ seven_day: { percent: 10, perMillionTokens: 25 } }, LAGGING)
    await fleet.finish(
      ...[18, 6, 6].map((count) => fleet.startRun(undefined, { label: `${count}` }).sendMany(count, 0.02)),
    )
    expect((await fleet.loadAccount()).getUsageByLabel().seven_day.labels).toEqual({
      18: expect.closeTo(9, -0.3),
      6: expect.closeTo(6, -0.3),
    })
  })
})

describe('prediction', () => {
  it('a cold prompt is refused where a warm one of its size fits', async () => {
    const fleet = createLaggingFleet({ percent: 60, perMillionTokens: 25 })
    const run = fleet.startRun({})
    const send = (conversation, tokens) =>
      fleet.finish(run.send(0.2, { conversation, tokens: { input: 0, ...tokens } }))
    await send('a', { cacheWrite: 200_000 })
    while (getPercent(fleet) < 94) expect(await send('a', { cacheRead: 200_000 })).toBeUndefined()
    expect((await send('b', { cacheWrite: 200_000 })).message).toContain('an estimated 1')
  })

  it('a request that can never fit stops a waiting run at once, and after a reset too', async () => {
    const fleet = createLaggingFleet({ perMillionTokens: 30, reset: '+1h' })
    await fleet.finish(fleet.startRun().sendMany(30, 0.02))
    for (const delayMs of [0, HOUR]) {
      await fleet.clock.advance(delayMs)
      const { state, message } = await fleet.finish(fleet.startRun({ ...WAIT, maxPercent: 25 }).send(1))
      expect(state).toEqual({ state: 'spent', reason: 'limit', windows: ['five_hour'] })
      expect(message).toContain('the next request alone could use')
    }
    expect(fleet.requests).toHaveLength(30)
  })
})

describe('estimate-no-lockout', () => {
  it('a large request that was refused holds back no other', async () => {
    const fleet = createLaggingFleet({ percent: 20, perMillionTokens: 50 })
    await fleet.finish(fleet.startRun().sendMany(40, 0.01))
    expect(await fleet.finish(fleet.startRun({ maxPercent: 60 }).send(0.6))).toBeDefined()
    expect((await fleet.loadAccount()).check({ maxPercent: 60 })).toEqual({ state: 'ok' })
    expect(await fleet.finish(fleet.startRun({ maxPercent: 60 }).send())).toBeUndefined()
  })

  it.each([
    ['a limit of 5', { maxPercent: 5 }, 0.03],
    ['a run limit of 1', { maxRunPercent: 1 }, 0.02],
    ['a pace margin of 5', { maxAheadOfPace: 5 }, 0.03],
    ['large requests', { maxPercent: 50 }, 0.9],
  ])('a new account with a low rate is not barred by %s', async (_name, budget, millionTokens) => {
    const fleet = createLaggingFleet({ perMillionTokens: 1.2 })
    expect(await fleet.finish(fleet.startRun(budget).sendMany(20, millionTokens))).toBeUndefined()
  })

  it.each([
    [true, undefined],
    [false, expect.objectContaining({ type: 'refused' })],
  ])('a doubt that no request may test is settled by a refresh: canRefresh %s', async (canRefresh, outcome) => {
    const fleet = createLaggingFleet({ percent: 50, perMillionTokens: 10 })
    const run = fleet.startRun({}, { canRefresh })
    await fleet.finish(run.sendMany(20, 0.05))
    // A cost that the meter has not charged, and that could have filled the window.
    run.controller.costs.record(SONNET, { cacheWrite: 4_400_000 })
    await fleet.clock.advance(SECOND)
    expect(await fleet.finish(run.send(0.05))).toEqual(outcome)
  })

  it('a request that could be paid overage is no probe', async () => {
    const fleet = createLaggingFleet({ percent: 90, perMillionTokens: 30 })
    await fleet.finish(fleet.startRun({}).sendMany(5, 0.5))
    expect(fleet.countPaid()).toBe(0)
  })
})

it('wait: a refresh that repeats the old percentage after a reset is not believed', async () => {
  const fleet = createFleet({ five_hour: { percent: 97, reset: '+1h' } })
  fleet.state.editUsage = (body) => ({ ...body, five_hour: { ...body.five_hour, utilization: 97 } })
  expect(await fleet.finish(fleet.startRun(WAIT, { canRefresh: true }).sendMany(3))).toBeUndefined()
  expect(fleet.getElapsedMs()).toBeLessThan(HOUR + MINUTE)
})

it('wait: a stop that maxWaitMs causes names it', async () => {
  const fleet = createFleet({ five_hour: { percent: 95, reset: '+2h' } })
  expect((await fleet.finish(fleet.startRun({ ...WAIT, maxWaitMs: HOUR }).sendMany(2))).message).toContain('maxWaitMs')
})

describe('payer', () => {
  const NO_USAGE = { unified: {} }

  it('responses that stop carrying usage are unknown once no reading is live', async () => {
    const fleet = createFleet({ five_hour: { perResponse: 0, reset: '+1h' } })
    const run = fleet.startRun({})
    await fleet.finish(run.send())
    fleet.state.headers = NO_USAGE
    expect(await fleet.finish(run.sendMany(2))).toBeUndefined()
    await fleet.clock.advance(HOUR)
    expect((await fleet.finish(run.sendMany(2))).state).toEqual({ state: 'unknown' })
    expect(run.controller.getState()).toEqual({ state: 'unknown' })
  })

  it.each([
    ['run', undefined],
    ['stop', expect.objectContaining({ message: expect.stringContaining('of local carry no plan usage') })],
  ])(
    'a model whose responses have no usage costs no points, and whenUnknown: %s decides',
    async (whenUnknown, outcome) => {
      const fleet = createFleet({ five_hour: { percent: 50, perResponse: 0 } })
      const run = fleet.startRun({ maxPercent: 90, whenUnknown })
      await fleet.finish(run.send())
      fleet.state.headers = NO_USAGE
      await fleet.finish(run.send(0.1, { model: 'local' }))
      expect(await fleet.finish(run.send(9, { model: 'local' }))).toEqual(outcome)
      expect(run.controller.costs.getRunUsage().five_hour).toBeLessThan(0.3)
    },
  )

  it("a gateway that relays the plan's headers is held, also in sessions of one request each", async () => {
    const fleet = createFleet({ five_hour: { percent: 85 } })
    for (let index = 0; index < 10; index++) {
      await fleet.finish(
        fleet
          .startRun({ maxPercent: 90, whenUnknown: 'run' }, { otherPayer: 'an API key', endpoint: 'gateway' })
          .send(),
      )
    }
    expect(getPercent(fleet)).toBeGreaterThanOrEqual(87)
    expect(getPercent(fleet)).toBeLessThanOrEqual(90)
  })
})

describe('saved-budget', () => {
  it("applies from the next request, a run's own field replaces it, and a change ends a wait", async () => {
    const fleet = createFleet({ five_hour: { percent: 70, perResponse: 5 } })
    const [run, account] = [fleet.startRun({}), await fleet.loadAccount()]
    await fleet.finish(run.send())
    await fleet.finish(account.saveBudget({ maxPercent: 80, whenSpent: 'wait' }))
    const sending = run.sendMany(3)
    await fleet.clock.advance(HOUR)
    expect([getPercent(fleet), run.controller.getState().state]).toEqual([80, 'waiting'])
    expect((await fleet.finish(fleet.startRun({ whenSpent: 'stop' }).send())).state.reason).toBe('limit')
    await fleet.finish(account.saveBudget({ maxPercent: 95 }), sending)
    expect(getPercent(fleet)).toBe(90)
    expect(fleet.getElapsedMs()).toBeLessThan(HOUR + 10 * SECOND)
  })

  it.each(['{"formatVersion":1,"budget":{"maxP', '', '{"formatVersion":2}'])(
    'that is stored as %j is unknown',
    async (text) => {
      const fleet = createFleet({ five_hour: {} })
      await (await fleet.loadAccount()).store.update('work\u001Fbudget', () => text)
      expect((await fleet.finish(fleet.startRun({}).send())).message).toContain('the saved budget cannot be read')
    },
  )
})

describe('store', () => {
  it('closing the account under its runs leaves their reservations atomic', async () => {
    const fleet = createFleet({ five_hour: { percent: 80, perResponse: 0 } })
    await fleet.finish(fleet.startRun().send())
    const runs = [0, 1, 2].map(() => fleet.startRun({ maxPercent: 90 }))
    await fleet.finish(...runs.map(({ client }) => client.sync().then(() => client.account.close())))
    const admitted = []
    for (const run of runs) void run.acquire(100_000).then((outcome) => admitted.push(outcome.type))
    await fleet.clock.advance(MINUTE)
    expect(admitted).toEqual(['admitted'])
  })

  it('an empty record gives one warning, and stops no run', async () => {
    const warned = captureWarnings()
    const fleet = createFleet({ five_hour: {} })
    await fleet.store.update('work', () => '')
    expect(await fleet.finish(fleet.startRun({}).sendMany(2))).toBeUndefined()
    expect(warned).toEqual([expect.stringContaining('corrupt')])
  })

  it("other-login: after a run's login was replaced, a query on the first login does not get the second's usage", async () => {
    captureWarnings()
    const fleet = createFleet({ five_hour: { percent: 95 } })
    const [swapped, later] = [fleet.startRun(), fleet.startRun()]
    swapped.client.identifyLogin({ email: 'one@example.invalid' })
    for (const organization of ['one', 'two']) swapped.client.identifyOrganization(organization)
    await fleet.finish(swapped.send())
    later.client.identifyLogin({ email: 'one@example.invalid' })
    expect(later.client.account.current().rateLimits).toEqual([])
  })
})
