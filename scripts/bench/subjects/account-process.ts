// A process on the account "work". Its arguments are a role, a count and a Redis URL. It prints its measurements.
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { AccountClient } from '../../../src/account/client.js'
import { openSharedAccount } from '../../../src/account/open.js'
import { redisStore } from '../../../src/account/stores/redis.js'
import type { Admission } from '../../../src/budget/admission.js'
import { AdmissionController } from '../../../src/budget/admission-controller.js'
import type { Report } from '../../../src/usage/report.js'
import { getMonotonicMs } from '../statistics.js'
import { BENCH_REQUEST, BENCH_TOKENS } from '../workload.js'

const [role = '', countText, url] = process.argv.slice(2)
const count = Number(countText)
const REQUEST_MS = 1000
/** For thousands of requests on a meter that stays at 1%. */
const ONE_TOKEN = { ...BENCH_TOKENS, input: 1 }
const redis = url ? await (await import('redis')).createClient({ url }).connect() : undefined
const account = await openSharedAccount('work', { store: redis && redisStore(redis) })
const client = new AccountClient(account)
const [storedWindow] = account.current().rateLimits
/** Every process sees the same reset, as on a real plan. */
const resetsAt = storedWindow ? Date.parse(storedWindow.resetsAt) / 1000 : Math.floor(Date.now() / 1000) + 18_000
const measurements: number[] = []

const createReport = (percent: number): Report => ({
  readings: [{ kind: 'five_hour', utilization: percent / 100, resetsAt }],
})

/** Makes one request of a cent that takes `durationMs`, on a plan that rises by a point per second. Returns the time that its admission took. */
async function simulateRequest(
  controller: AdmissionController,
  durationMs: number,
  tokens = BENCH_TOKENS,
): Promise<number> {
  const startMs = getMonotonicMs()
  const admission = await controller.acquire(BENCH_REQUEST)
  const [admissionMs, startedAtMs] = [getMonotonicMs() - startMs, Date.now()]
  if (admission.type === 'refused') throw new Error(admission.message)
  if (durationMs > 0) await sleep(durationMs / 2)
  admission.report(createReport(durationMs > 0 ? 1 + Math.floor((startedAtMs - workStartMs) / 1000) : 1), {
    startedAtMs,
    arrivedAtMs: Date.now(),
  })
  if (durationMs > 0) await sleep(durationMs / 2)
  admission.settle({ tokens })
  return admissionMs
}

const createController = (label: string): AdmissionController =>
  new AdmissionController(client, { budget: { maxPercent: 90 }, label, hasResponseHeaders: true })

const ROLES: Record<string, () => Promise<void>> = {
  async listen() {},
  async report() {
    for (let percent = 1; percent <= count; percent++) {
      measurements.push(getMonotonicMs())
      client.recordReport(createReport(percent), { startedAtMs: Date.now(), arrivedAtMs: Date.now() })
      await client.sync()
      await sleep(25)
    }
  },
  async request() {
    await sleep(Math.random() * REQUEST_MS)
    while (measurements.length < count) measurements.push(await simulateRequest(controller, REQUEST_MS))
  },
  /** Records the record's bytes, the heap's megabytes and a run's milliseconds, after a tenth of the runs and after all. */
  async label() {
    let startMs = getMonotonicMs()
    for (let index = 1; index <= count; index++) {
      await simulateRequest(createController(`task ${String(index).padStart(5, '0')}`), 0, ONE_TOKEN)
      await client.sync()
      if (index % (count / 10) !== 0) continue
      const runMs = (getMonotonicMs() - startMs) / (count / 10)
      globalThis.gc?.()
      const recordBytes = Number((await account.store.read('work'))?.length)
      if (index === count / 10 || index === count)
        measurements.push(recordBytes, process.memoryUsage().heapUsed / 1e6, runMs)
      startMs = getMonotonicMs()
    }
  },
}

account.onChange(({ rateLimits: [window] }) => {
  // A reading that was superseded counts as received with the one that superseded it.
  while (role === 'listen' && measurements.length < (window?.percentUsed ?? 0)) measurements.push(getMonotonicMs())
})
const controller = createController(String(process.pid))
// The first admission of a process also loads and compiles code, which a query does while its CLI starts.
if (role === 'request') ((await controller.acquire(BENCH_REQUEST)) as Admission).release()
console.log('ready')
await once(process.stdin.resume(), 'end')
const workStartMs = Date.now()
await ROLES[role]?.()
await account.close()
await redis?.close()
console.log(JSON.stringify(measurements))
