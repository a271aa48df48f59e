// Whole programs that run one query, beside the stock SDK or CLI.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { copyPlugin } from '../../conformance/driver/mod-probe.js'
import type { ScriptedResponse } from '../../conformance/fixture/schema.js'
import { startMock } from '../../conformance/mock/start.js'
import { MOD_PATH, PACKAGE_ROOT } from '../../src/base/package-root.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { getBundledCli } from '../lib/development-sdk.js'
import { COMMAND, createRatioRow, measureMs, type Row } from './measure.js'
import { type Arm, createLibraryArm, createPatchedArm, createStockArm, runOneShot } from './one-shot.js'
import { computeMedian, formatMedian, runInterleaved } from './statistics.js'
import { createFixture, createResponse, READ_TOOL } from './workload.js'

const SHORT = [createResponse(7)]
const LONG = [{ ...createResponse(7), chunks: 30_000 }]
const LARGE_PROMPT_BYTES = 600_000
const FIFTY_REQUESTS = Array.from({ length: 50 }, (_, index) => ({
  ...createResponse(index + 1),
  ...(index < 49 && READ_TOOL),
  delayMs: 1000,
}))

const createBudgetArm = (sdk: Sandbox): Arm => ({
  ...createLibraryArm(sdk, { rateLimits: { budget: { maxPercent: 90 } } }),
  accountName: 'work',
})

function compareArms([subject, baseline]: [Arm, Arm], responses: ScriptedResponse[], roundCount: number) {
  return runInterleaved(roundCount, {
    subject: () => runOneShot(subject, responses),
    baseline: () => runOneShot(baseline, responses),
  })
}

type Rounds = Awaited<ReturnType<typeof compareArms>>

const toPairs = (rounds: Rounds, key: 'totalMs' | 'importMs' = 'totalMs'): [number, number][] =>
  rounds.map(({ subject, baseline }) => [subject[key], baseline[key]])

function createAddedTimeRow(work: string, pairs: [number, number][], limitMs?: number): Row {
  const addedMs = pairs.map(([subjectMs, baselineMs]) => subjectMs - baselineMs)
  return {
    work,
    beside: `stock SDK, ${computeMedian(pairs.map(([, baselineMs]) => baselineMs)).toFixed(0)} ms`,
    result: formatMedian(addedMs, 1, ' ms more'),
    ...(limitMs && { target: `${limitMs} ms`, isMet: computeMedian(addedMs) <= limitMs }),
  }
}

export async function measurePatchedQuery(sdk: Sandbox): Promise<Row[]> {
  const rounds = await compareArms([createPatchedArm(sdk), createStockArm(sdk)], SHORT, 60)
  return [
    createRatioRow('one-shot query, patched', 'stock SDK', toPairs(rounds), 1.02),
    createAddedTimeRow('importing the patched SDK', toPairs(rounds, 'importMs'), 3),
  ]
}

export async function measurePartials(sdk: Sandbox): Promise<Row[]> {
  const options = { includePartialMessages: true }
  const rounds = await compareArms([createPatchedArm(sdk, options), createStockArm(sdk, options)], LONG, 20)
  return [createRatioRow('30,000 partial messages, patched', 'stock SDK', toPairs(rounds), 1.02)]
}

export async function measurePlugin(sdk: Sandbox): Promise<Row[]> {
  const createModArm = (path: string): Arm => createStockArm(sdk, { plugins: [copyPlugin(path, sdk.project)] })
  const emptyMod = join(PACKAGE_ROOT, 'scripts/bench/empty-mod')
  const rounds = await compareArms([createModArm(MOD_PATH), createModArm(emptyMod)], SHORT, 30)
  return [createRatioRow('one-shot query with usage-events', 'an empty mod', toPairs(rounds), 1.02)]
}

export async function measureImportedQuery(sdk: Sandbox): Promise<Row[]> {
  const arms = {
    'one-shot query, by import': createLibraryArm(sdk),
    'one-shot query with an account': { ...createLibraryArm(sdk), accountName: 'work' },
    'one-shot query with an account and a budget': createBudgetArm(sdk),
  }
  const rows: Row[] = []
  for (const [work, arm] of Object.entries(arms))
    rows.push(createAddedTimeRow(work, toPairs(await compareArms([arm, createStockArm(sdk)], SHORT, 30))))
  return rows
}

export async function measureLongResponse(sdk: Sandbox): Promise<Row[]> {
  const rounds = await compareArms([createBudgetArm(sdk), createStockArm(sdk)], LONG, 30)
  return [createRatioRow('30,000 deltas with an account and a budget', 'stock SDK', toPairs(rounds), 1.2)]
}

async function measureCliMs(command: string, args: string[]): Promise<number> {
  const mock = await startMock(createFixture(FIFTY_REQUESTS))
  return measureMs(async () => {
    const child = spawn(command, args, { cwd: mock.home, env: mock.env, stdio: ['pipe', 'ignore', 'inherit'] })
    child.stdin.end(''.padEnd(LARGE_PROMPT_BYTES, 'Go on. '))
    const [code] = await once(child, 'close')
    const requestCount = mock.exchanges.filter(({ kind }) => kind === 'scripted').length
    if (code !== 0 || requestCount !== FIFTY_REQUESTS.length)
      throw new Error(`${command} made ${requestCount} requests.`)
  }).finally(() => mock.close())
}

export async function measureLargeRequests(sdk: Sandbox): Promise<Row[]> {
  const [cli, promptBytes] = [getBundledCli(sdk), LARGE_PROMPT_BYTES]
  const arms: [Arm, Arm] = [
    { ...createBudgetArm(sdk), promptBytes },
    { ...createStockArm(sdk), promptBytes },
  ]
  const imported = toPairs(await compareArms(arms, FIFTY_REQUESTS, 3))
  const rounds = await runInterleaved(3, {
    subject: () => measureCliMs(process.execPath, [COMMAND, 'run', 'work', '--max', '90', '--', cli, '-p']),
    baseline: () => measureCliMs(cli, ['-p']),
  })
  const underRun = rounds.map(({ subject, baseline }): [number, number] => [subject, baseline])
  return [
    createRatioRow('50 requests of 600 KB and 1 s, by import', 'stock SDK', imported, 1.02),
    createRatioRow('50 requests of 600 KB and 1 s, under `run`', 'the CLI alone', underRun, 1.04),
  ]
}
