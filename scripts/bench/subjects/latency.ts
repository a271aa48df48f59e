// How long after a reading, and after a reset, a listener is called.
import { setTimeout as sleep } from 'node:timers/promises'
import { startMock } from '../../../conformance/mock/start.js'
import { createFixture, createResponse, createRisingFixture } from '../workload.js'
import { startConversation } from './conversation.js'

const [READING_SESSIONS, READINGS, RESET_SESSIONS, RESETS] = [4, 80, 10, 10]
const [directory = '', version = ''] = process.argv.slice(2)
const sdk = { directory, version, route: 'patched' } as const
const delays = { reading: [] as number[], reset: [] as number[] }

async function measureReadings(): Promise<void> {
  let sentAtMs = 0
  const mock = await startMock(createRisingFixture(READINGS), {
    onExchange: ({ kind }) => {
      if (kind === 'scripted') sentAtMs = performance.now()
    },
  })
  const { query, runTurn, end } = await startConversation(sdk, mock)
  // The weekly window stands at 3% from the start.
  for (let percent = 1; percent <= READINGS; percent++) {
    query.sessionUsage?.onThreshold(percent, ({ kind }) => {
      if (kind === 'five_hour') delays.reading.push(performance.now() - sentAtMs)
    })
  }
  for (let count = 0; count < READINGS; count++) await runTurn()
  await end()
}

async function measureResets(): Promise<void> {
  // Each is spelled differently, since one relative time stands for one instant.
  const resets = Array.from({ length: RESETS }, (_, index) => `+1.${String(index).padStart(3, '0')}s`)
  const mock = await startMock(createFixture(resets.map((reset) => createResponse(50, reset))))
  const { query, runTurn, end } = await startConversation(sdk, mock)
  let receivedAtMs = Number.NaN
  query.sessionUsage?.onChange(({ cause }) => {
    if (cause === 'reset') receivedAtMs = Date.now()
  })
  for (const reset of resets) {
    await runTurn()
    await sleep(mock.timeOf(reset) + 250 - Date.now())
    if (!(receivedAtMs >= mock.timeOf(reset))) throw new Error('A reset went unreported.')
    delays.reset.push(receivedAtMs - mock.timeOf(reset))
  }
  await end()
}

for (let count = 0; count < READING_SESSIONS; count++) await measureReadings()
if (delays.reading.length !== READING_SESSIONS * READINGS) throw new Error('A reading went unreported.')
await Promise.all(Array.from({ length: RESET_SESSIONS }, measureResets))
console.log(JSON.stringify(delays))
