import { expect, it } from 'vitest'
import { RunRecorder } from '../../src/budget/run-recorder.js'
import { createFleet, DAY, MINUTE, SECOND } from './harness.js'

const SPENT = { state: { state: 'spent', reason: 'limit', windows: [] }, message: '' }
const [ADMITTED, STOPPED, TURN] = [
  { type: 'admitted' },
  { type: 'stopped', ...SPENT },
  { type: 'turn', sessionId: 's' },
]

async function startRecording() {
  const fleet = createFleet({ five_hour: {} })
  const account = await fleet.loadAccount()
  function record(events: object[], id = 'id', own = account) {
    const recorder = new RunRecorder(own, id, 'label', () => ({}))
    for (const event of events) recorder.record(event)
    return recorder
  }
  return { fleet, account, record }
}

it.each([
  ['made no request', [TURN], []],
  ['was refused', [TURN, STOPPED], [{ state: 'stopped', reason: 'limit', sessionIds: ['s'] }]],
  ['went on in the turn in which a subagent was refused', [TURN, STOPPED, ADMITTED], [{ state: 'stopped' }]],
  ['went on after another prompt', [STOPPED, TURN, ADMITTED], [{ state: 'finished' }]],
])('runs: one that %s', async (_name, events, runs) => {
  const { account, record } = await startRecording()
  await record(events).end()
  expect(await account.listRuns()).toMatchObject(runs)
})

it('runs: a live one stays live and counts its wait, and a killed one is lost within 30 s', async () => {
  const { fleet, account, record } = await startRecording()
  const victim = fleet.startRun()
  record([ADMITTED], 'killed', victim.client.account)
  await fleet.clock.advance(SECOND)
  record([{ type: 'paused', ...SPENT }], 'live')
  await fleet.clock.advance(MINUTE)
  victim.kill()
  await fleet.clock.advance(30 * SECOND)
  expect(await account.listRuns()).toMatchObject([
    { id: 'live', state: 'waiting', waitedMs: expect.closeTo(85 * SECOND, -4.1) },
    { id: 'killed', state: 'lost' },
  ])
})

it('runs: the last 1,000 are kept for 30 days, apart from the record that admissions write', async () => {
  const { fleet, account, record } = await startRecording()
  const text = await fleet.store.read('work')
  for (let index = 0; index <= 1000; index++) await record([ADMITTED], `id${index}`).end()
  const ids = (await account.listRuns()).map(({ id }) => id)
  expect([ids.length, ids.includes('id0'), await fleet.store.read('work')]).toEqual([1000, false, text])
  fleet.clock.step(31 * DAY)
  expect(await account.listRuns()).toEqual([])
})
