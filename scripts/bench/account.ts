// What an account costs: sharing between processes, admission under contention, and its commands.

import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { createClient } from 'redis'
import { createBareEnvironment } from '../../conformance/mock/environment.js'
import { parseRecord } from '../../src/account/record.js'
import { fileStore } from '../../src/account/stores/file.js'
import { redisStore } from '../../src/account/stores/redis.js'
import { getTotal, toCost } from '../../src/estimate/cost.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { findFreePort, startRedis } from '../lib/redis-server.js'
import {
  COMMAND,
  createLatencyRow,
  createRatioRow,
  getSubjectPath,
  measureMs,
  type Row,
  runSubject,
} from './measure.js'
import { createLibraryArm, runOneShot } from './one-shot.js'
import { getMonotonicMs, runInterleaved } from './statistics.js'
import { BENCH_REQUEST, BENCH_TOKENS, createResponse, READ_TOOL } from './workload.js'

const [READING_COUNT, PROCESS_COUNT, REQUEST_COUNT] = [400, 50, 40]

function createStateEnvironment({ project }: Sandbox): Record<string, string> & { AGENT_SDK_RATE_LIMITS_HOME: string } {
  return { ...createBareEnvironment(project), AGENT_SDK_RATE_LIMITS_HOME: mkdtempSync(join(project, 'state-')) }
}

/** Resolves, once the process has opened its account, with a function that lets it work and returns its measurements. */
async function startAccountProcess(env: Record<string, string>, ...args: string[]): Promise<() => Promise<number[]>> {
  const child = spawn(process.execPath, ['--expose-gc', getSubjectPath('account-process'), ...args], {
    env,
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  await once(child.stdout, 'data')
  return async () => {
    child.stdin.end()
    return JSON.parse(await text(child.stdout))
  }
}

/** Calls `measure` for the file store, with an empty URL, and for a Redis server on loopback. */
async function measureEachStore(measure: (name: string, url: string) => Promise<Row>): Promise<Row[]> {
  const port = await findFreePort()
  const stopRedis = await startRedis(port)
  try {
    return [await measure('file', ''), await measure('Redis', `redis://127.0.0.1:${port}`)]
  } finally {
    await stopRedis()
  }
}

function computeDelays(sentTimes: number[], receivedTimes: number[]): number[] {
  if (receivedTimes.length !== sentTimes.length) throw new Error('A listener missed a reading.')
  return receivedTimes.map((time, index) => time - Number(sentTimes[index]))
}

export function measureSharing(sdk: Sandbox): Promise<Row[]> {
  return measureEachStore(async (name, url) => {
    const env = createStateEnvironment(sdk)
    const finishListener = await startAccountProcess(env, 'listen', '0', url)
    const sentTimes = await (await startAccountProcess(env, 'report', String(READING_COUNT), url))()
    return createLatencyRow(
      `a reading to a listener in another process, ${name}`,
      computeDelays(sentTimes, await finishListener()),
    )
  })
}

export async function measureHeaders(sdk: Sandbox): Promise<Row[]> {
  const responses = Array.from({ length: 80 }, (_, index) => ({
    ...createResponse(index + 1),
    ...READ_TOOL,
    holdMs: 100,
  }))
  const delays: number[] = []
  for (let round = 0; round < 4; round++) {
    const [env, sentTimes] = [createStateEnvironment(sdk), [] as number[]]
    const finishListener = await startAccountProcess(env, 'listen', '0')
    await runOneShot({ ...createLibraryArm(sdk), accountName: 'work' }, [...responses, createResponse(81)], {
      stateDirectory: env.AGENT_SDK_RATE_LIMITS_HOME,
      onExchange: ({ kind }) => void (kind === 'scripted' && sentTimes.push(getMonotonicMs())),
    })
    delays.push(...computeDelays(sentTimes, await finishListener()))
  }
  return [createLatencyRow('response headers to a listener in another process', delays)]
}

export function measureAdmission(sdk: Sandbox): Promise<Row[]> {
  return measureEachStore(async (name, url) => {
    const env = createStateEnvironment(sdk)
    await (await startAccountProcess(env, 'report', '1', url))()
    const workers: (() => Promise<number[]>)[] = []
    while (workers.length < PROCESS_COUNT)
      workers.push(await startAccountProcess(env, 'request', String(REQUEST_COUNT), url))
    // V8 compacts each heap once, some seconds after the start, which is no cost of admission.
    await sleep(15_000)
    const delays = (await Promise.all(workers.map((work) => work()))).flat()
    const redis = url ? await createClient({ url }).connect() : undefined
    const store = redis ? redisStore(redis) : fileStore(env.AGENT_SDK_RATE_LIMITS_HOME)
    const { estimate, leases = [] } = parseRecord(String(await store.read('work'))) ?? {}
    redis?.destroy()
    const requestCost = getTotal(toCost(BENCH_REQUEST.model, BENCH_TOKENS))
    const counts = estimate?.meters[0]?.labels.map(([, [input]]) => Math.round(input / requestCost)) ?? []
    const errorCount = PROCESS_COUNT - counts.filter((count) => count === REQUEST_COUNT).length + leases.length
    const row = createLatencyRow(`admission with 50 processes, ${name}`, delays, 100)
    const result = `${row.result}; ${errorCount} lost or doubled`
    return { ...row, beside: 'a request of 1 s', result, isMet: row.isMet && errorCount === 0 }
  })
}

export async function measureCommands(sdk: Sandbox): Promise<Row[]> {
  const env = createStateEnvironment(sdk)
  await (await startAccountProcess(env, 'report', '1'))()
  let percent = 1
  const measureNode = (...args: string[]): Promise<number> =>
    measureMs(async () => {
      // Each status line has a higher reading, so that it is written.
      percent += 0.1
      const window = { used_percentage: percent, resets_at: Math.floor(Date.now() / 1000) + 18_000 }
      const input = JSON.stringify({ session_id: 'a', rate_limits: { five_hour: window } })
      const { status, stderr } = spawnSync(process.execPath, args, { cwd: sdk.project, env, input })
      if (status !== 0) throw new Error(`${args.join(' ')} failed: ${stderr}`)
    })
  const runs = await runInterleaved(100, {
    bare: () => measureNode('-e', '0'),
    usage: () => measureNode(COMMAND, 'usage', 'work'),
    'usage --status-line': () => measureNode(COMMAND, 'usage', 'work', '--status-line'),
    'run -- true': () => measureNode(COMMAND, 'run', 'work', '--', 'true'),
  })
  return (['usage', 'usage --status-line', 'run -- true'] as const).map((name) =>
    createRatioRow(
      `\`${name}\`, whole process`,
      '`node -e 0`',
      runs.map((run) => [run[name], run.bare]),
      { usage: 2, 'usage --status-line': 2.5, 'run -- true': 3 }[name],
    ),
  )
}

export async function measureLabels(sdk: Sandbox): Promise<Row[]> {
  const measurements = await (await startAccountProcess(createStateEnvironment(sdk), 'label', '10000'))()
  const [before, after] = [measurements.slice(0, 3), measurements.slice(3)]
  const formatSample = ([bytes, heapMegabytes = 0, runMs = 0]: number[]): string =>
    `record ${bytes} B, heap ${heapMegabytes.toFixed(1)} MB, ${runMs.toFixed(2)} ms per run`
  const isMet = after.every((value, index) => value <= 1.25 * Number(before[index]))
  const beside = `after 1,000: ${formatSample(before)}`
  return [{ work: '10,000 runs with distinct labels', beside, result: formatSample(after), target: 'flat', isMet }]
}

export async function measureAccountHeap(sdk: Sandbox): Promise<Row[]> {
  const { afterQueries, bytes } = await runSubject<Record<'afterQueries' | 'bytes', [number, number]>>(
    'heap',
    sdk,
    'account',
  )
  const formatSample = (index: 0 | 1): string => `${afterQueries[index].toFixed(2)} MB, file ${bytes[index]} B`
  const isMet = afterQueries[1] - afterQueries[0] <= 1 && bytes[1] <= 2 * bytes[0]
  const work = 'heap after 10,000 queries on one account'
  return [{ work, beside: `after 1,000, ${formatSample(0)}`, result: formatSample(1), target: 'flat (1 MB)', isMet }]
}
