import { expect, it } from 'vitest'
import { createFleet, HOUR, MINUTE, WAIT } from './harness.js'

const BUDGET = { maxPercent: 90, wrapUp: true }
/** Each request uses one point. */
const createPlan = (percent = 60) =>
  createFleet({ five_hour: { percent, perMillionTokens: 20, reset: '+2.5h' } }, { chargeAt: 'end', wholePoints: true })

/** Works until the note comes. Returns it, or the refusal. */
async function workUntilNote(fleet, run, maxCount = 100) {
  run.controller.beginTurn('session')
  for (let index = 0; index < maxCount; index++) {
    const outcome = (await fleet.finish(run.send(0.05))) ?? run.controller.takeWrapUpNote(undefined)
    if (outcome) return outcome
  }
  return undefined
}

it.each([
  ['limit', BUDGET],
  ['pace', { maxAheadOfPace: 35, wrapUp: true }],
  ['run-limit', { maxRunPercent: 25, wrapUp: true }],
])(
  'wrap-up: before a stop for the reason %s, each agent is told once, and four more requests fit',
  async (reason, budget) => {
    const fleet = createPlan()
    const run = fleet.startRun(budget)
    expect(await workUntilNote(fleet, run)).toMatch(/^<plan-budget>.*<\/plan-budget>$/)
    expect([undefined, 'a', 'a'].map((agent) => Boolean(run.controller.takeWrapUpNote(agent)))).toEqual([
      false,
      true,
      false,
    ])
    expect(await fleet.finish(run.sendMany(4, 0.05))).toBeUndefined()
    expect(run.controller.endTurn().state.reason).toBe(reason)
    expect(await fleet.finish(run.sendMany(6, 0.05))).toBeDefined()
  },
)

it.each([
  ['without wrapUp', { maxPercent: 90 }],
  ['that will wait', { ...WAIT, wrapUp: true }],
])('wrap-up: a run %s gets no note', async (_name, budget) => {
  const fleet = createPlan(75)
  expect((await workUntilNote(fleet, fleet.startRun(budget), 20))?.length).toBeUndefined()
})

it('wrap-up: the room is reserved against other runs, until the turn ends', async () => {
  const fleet = createPlan()
  const run = fleet.startRun(BUDGET)
  await workUntilNote(fleet, run)
  const other = fleet.startRun({ maxPercent: 90 }).sendMany(20, 0.05)
  await fleet.clock.advance(10 * MINUTE)
  expect(await fleet.finish(run.sendMany(3, 0.05))).toBeUndefined()
  run.controller.endTurn()
  expect((await fleet.finish(other)).state.reason).toBe('limit')
  expect(fleet.plan.percentOf('five_hour')).toBeLessThanOrEqual(90)
})

it('wrap-up: later turns are refused, and after the reset the session is told once that the note has ended', async () => {
  const fleet = createPlan()
  const run = fleet.startRun(BUDGET)
  await workUntilNote(fleet, run)
  run.controller.endTurn()
  expect(run.controller.beginTurn('session')).toBeUndefined()
  expect((await fleet.finish(run.send(0.05))).state.reason).toBe('limit')
  await fleet.clock.advance(3 * HOUR)
  const resumed = fleet.startRun(BUDGET)
  await resumed.client.sync()
  expect(['other', 'session', 'session'].map((id) => resumed.controller.beginTurn(id))).toEqual([
    undefined,
    expect.stringContaining('has ended'),
    undefined,
  ])
  expect(await fleet.finish(resumed.send(0.05))).toBeUndefined()
})

it('wrap-up: after small requests, there is still room for a larger one', async () => {
  const fleet = createPlan(82)
  const run = fleet.startRun(BUDGET)
  run.controller.beginTurn('session')
  do expect(await fleet.finish(run.send(0.002))).toBeUndefined()
  while (!run.controller.takeWrapUpNote(undefined))
  expect(await fleet.finish(run.send(0.02))).toBeUndefined()
})

it("wrap-up: far from the limit, others' reservations bring no note", async () => {
  const fleet = createPlan(40)
  const run = fleet.startRun(BUDGET)
  expect(await workUntilNote(fleet, run, 15)).toBeUndefined()
  const predicted = { ...run.controller.costs.recentCosts.at(-1), count: 1 }
  const leases = Array.from({ length: 35 }, (_, id) => ({
    id: `${id}`,
    type: 'reservation',
    expiresAtMs: fleet.clock.now() + 10_000,
    predicted,
  }))
  run.client.update((record) => ({ ...record, leases }))
  expect(run.controller.takeWrapUpNote(undefined)).toBeUndefined()
})
