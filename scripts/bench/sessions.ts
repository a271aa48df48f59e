// `claude -p` under `run` and in an enabled session, beside the CLI alone.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, symlinkSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import type { ScriptedResponse } from '../../conformance/fixture/schema.js'
import type { Mock } from '../../conformance/mock/public-types.js'
import { startMock } from '../../conformance/mock/start.js'
import { openAccount } from '../../src/account/open.js'
import { fileStore } from '../../src/account/stores/file.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { getBundledCli } from '../lib/development-sdk.js'
import { COMMAND, createAddedTimeRow, createRatioRow, type Row, runNode } from './measure.js'
import { computeMedian, formatMedian, runInterleaved } from './statistics.js'
import {
  createFixture,
  createResponse,
  FIFTY_REQUESTS,
  LARGE_PROMPT_BYTES,
  LONG,
  READ_TOOL,
  SHORT,
} from './workload.js'

type Mode = 'alone' | 'under `run`' | 'enabled'
type Timing = { totalMs: number; firstRequestMs: number }
type Session = { mock: Mock; requestTimes: number[]; start(promptBytes?: number): Promise<Timing> }

const BUDGET_MODES = ['under `run`', 'enabled'] as const
const BASELINE = 'the CLI alone'

/** Serves `responses` to each of `roundCount` sessions. */
async function prepareSession(
  sdk: Sandbox,
  mode: Mode,
  responses: ScriptedResponse[],
  roundCount: number,
): Promise<Session> {
  const requestTimes: number[] = []
  const mock = await startMock(createFixture(Array(roundCount).fill(responses).flat()), {
    onExchange: ({ kind }) => void (kind === 'scripted' && requestTimes.push(performance.now())),
  })
  mkdirSync(join(mock.home, 'bin'))
  symlinkSync(getBundledCli(sdk), join(mock.home, 'bin/claude'))
  const env = { ...mock.env, PATH: join(mock.home, 'bin') + delimiter + mock.env.PATH }
  if (mode === 'enabled') await runNode([COMMAND, 'enable', 'work', '--max', '90'], mock.home, env)
  const wrapper = mode === 'under `run`' ? [process.execPath, COMMAND, 'run', 'work', '--max', '90', '--'] : []
  const [command = '', ...args] = [...wrapper, 'claude', '-p']
  async function start(promptBytes = 7): Promise<Timing> {
    const [startMs, firstIndex] = [performance.now(), requestTimes.length]
    const child = spawn(command, args, { cwd: mock.home, env, stdio: ['pipe', 'ignore', 'inherit'] })
    child.stdin.end(''.padEnd(promptBytes, 'Go on. '))
    const [code] = await once(child, 'close')
    const requestCount = requestTimes.length - firstIndex
    if (code !== 0 || requestCount !== responses.length)
      throw new Error(`claude -p, ${mode}, made ${requestCount} requests and exited with ${code}.`)
    return { totalMs: performance.now() - startMs, firstRequestMs: Number(requestTimes[firstIndex]) - startMs }
  }
  return { mock, requestTimes, start }
}

/** Returns a function that lists the pairs of one mode's time and the baseline's. */
async function compareModes(sdk: Sandbox, responses: ScriptedResponse[], roundCount: number, promptBytes?: number) {
  const prepare = (mode: Mode): Promise<Session> => prepareSession(sdk, mode, responses, roundCount)
  const [alone, wrapped, enabled] = [await prepare('alone'), await prepare('under `run`'), await prepare('enabled')]
  const rounds = await runInterleaved<Mode, Timing>(roundCount, {
    alone: () => alone.start(promptBytes),
    'under `run`': () => wrapped.start(promptBytes),
    enabled: () => enabled.start(promptBytes),
  }).finally(() => Promise.all([alone, wrapped, enabled].map(({ mock }) => mock.close())))
  return (mode: Mode, key: keyof Timing = 'totalMs'): [number, number][] =>
    rounds.map((round) => [round[mode][key], round.alone[key]])
}

export async function measureShortSession(sdk: Sandbox): Promise<Row[]> {
  const listPairs = await compareModes(sdk, SHORT, 30)
  return [
    ...BUDGET_MODES.map((mode) => createAddedTimeRow(`one-shot, ${mode}`, BASELINE, listPairs(mode), 150)),
    createAddedTimeRow('start to first request, enabled', BASELINE, listPairs('enabled', 'firstRequestMs'), 150),
  ]
}

export async function measureLongSession(sdk: Sandbox): Promise<Row[]> {
  const listPairs = await compareModes(sdk, LONG, 20)
  return BUDGET_MODES.map((mode) => createRatioRow(`30,000 deltas, ${mode}`, BASELINE, listPairs(mode), 1.3))
}

export async function measureLargeSession(sdk: Sandbox): Promise<Row[]> {
  const listPairs = await compareModes(sdk, FIFTY_REQUESTS, 1, LARGE_PROMPT_BYTES)
  return BUDGET_MODES.map((mode) =>
    createRatioRow(`50 requests of 600 KB and 1 s, ${mode}`, BASELINE, listPairs(mode), 1.02),
  )
}

export async function measureBudgetChange(sdk: Sandbox): Promise<Row[]> {
  const roundCount = 10
  const responses = [{ ...createResponse(85), ...READ_TOOL }, createResponse(85)]
  const { mock, requestTimes, start } = await prepareSession(sdk, 'enabled', responses, roundCount)
  const account = await openAccount('work', { store: fileStore(mock.env.AGENT_SDK_RATE_LIMITS_HOME) })
  const delays: number[] = []
  try {
    while (delays.length < roundCount) {
      await account.forget()
      await account.saveBudget({ maxPercent: 80, whenSpent: 'wait' })
      const session = start()
      while (!(await account.listRuns()).some(({ state }) => state === 'waiting'))
        await Promise.race([session, sleep(100)])
      const savedAtMs = performance.now()
      await account.saveBudget({ maxPercent: 95, whenSpent: 'wait' })
      await session
      delays.push(Number(requestTimes.at(-1)) - savedAtMs)
    }
  } finally {
    await account.close()
    await mock.close()
  }
  const work = "a changed saved budget, until a waiting session's next request"
  const result = formatMedian(delays, 1, ' ms')
  return [{ work, beside: '', result, target: '200 ms', isMet: computeMedian(delays) <= 200 }]
}
