// What stored runs and a long session cost.
import { mkdtempSync } from 'node:fs'
import { join } from 'node:path'
import { createBareEnvironment } from '../../conformance/mock/environment.js'
import { AccountClient } from '../../src/account/client.js'
import { createId } from '../../src/account/lease.js'
import { openSharedAccount } from '../../src/account/open.js'
import { fileStore } from '../../src/account/stores/file.js'
import { AdmissionController } from '../../src/budget/admission-controller.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { COMMAND, createRatioRow, measureMs, type Row, runNode, runSubject } from './measure.js'
import { runInterleaved } from './statistics.js'
import { BENCH_REQUEST } from './workload.js'

/** Returns a function that times one admission on an account with `runCount` ended runs. */
async function prepareAdmission(client: AccountClient, runCount: number): Promise<() => Promise<number>> {
  for (let index = 0; index < runCount; index++) {
    const [id, startedAt] = [createId(), new Date().toISOString()]
    await client.account.runLog.putEnded({
      ...{ id, label: `task ${index % 20}`, state: 'finished', startedAt, endedAt: startedAt, waitedMs: 0 },
      ...{ points: { five_hour: 1, seven_day: 0.1 }, models: [BENCH_REQUEST.model], sessionIds: [crypto.randomUUID()] },
    })
  }
  const readings = [{ kind: 'five_hour', utilization: 0.1, resetsAt: Math.floor(Date.now() / 1000) + 18_000 }]
  client.recordReport({ readings }, { startedAtMs: Date.now(), arrivedAtMs: Date.now() })
  const controller = new AdmissionController(client, { budget: { maxPercent: 90 }, hasResponseHeaders: true })
  return async () => {
    await client.sync()
    const startMs = performance.now()
    const admission = await controller.acquire(BENCH_REQUEST)
    const admissionMs = performance.now() - startMs
    if (admission.type === 'refused') throw new Error(admission.message)
    admission.release()
    await client.sync()
    return admissionMs
  }
}

export async function measureStoredRuns({ project }: Sandbox): Promise<Row[]> {
  const directory = mkdtempSync(join(project, 'state-'))
  const store = fileStore(directory)
  const openClient = async (name: string) => new AccountClient(await openSharedAccount(name, { store }))
  const clients = [await openClient('work'), await openClient('empty')] as const
  const admissions = await runInterleaved(1000, {
    full: await prepareAdmission(clients[0], 1000),
    empty: await prepareAdmission(clients[1], 0),
  })
  await Promise.all(clients.flatMap((client) => [client.account.close(), client.close()]))
  const env = { ...createBareEnvironment(project), AGENT_SDK_RATE_LIMITS_HOME: directory }
  const commands = await runInterleaved(40, {
    full: () => measureMs(() => runNode([COMMAND, 'runs', 'work'], project, env)),
    empty: () => measureMs(() => runNode(['-e', '0'], project, env)),
  })
  const toPairs = (rounds: typeof commands): [number, number][] => rounds.map(({ full, empty }) => [full, empty])
  return [
    createRatioRow('admission with 1,000 stored runs', 'none', toPairs(admissions), 1.1),
    createRatioRow('`runs` with 1,000 runs, whole process', '`node -e 0`', toPairs(commands), 4),
  ]
}

export async function measureHostHeap(sdk: Sandbox): Promise<Row[]> {
  const [before = 0, after = 0] = await runSubject<number[]>('host-heap', sdk)
  const [work, beside] = ["the host's heap after 5,000 requests", `after 1,000, ${before.toFixed(2)} MB`]
  return [{ work, beside, result: `${after.toFixed(2)} MB`, target: 'flat (1 MB)', isMet: after - before <= 1 }]
}
