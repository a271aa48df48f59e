// Two cells of the simulation with real CLIs, each worker a process: the default budget, a new account and overage on.
import type { ScriptedResponse } from '../../conformance/fixture/schema.js'
import { startMock } from '../../conformance/mock/start.js'
import { BYTES_PER_TOKEN } from '../../src/estimate/predictor.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { Random } from '../simulation/random.js'
import { generateSession } from '../simulation/workload.js'
import type { Row } from './measure.js'
import { type Arm, createLibraryArm, runArm } from './one-shot.js'
import { computeMedian } from './statistics.js'

const [WORKER_COUNT, RUN_COUNT, SESSION_COUNT] = [8, 10, 40]
const MAX_PROMPT_TOKENS = 125_000
const START_PERCENT = 60
const SONNET_USD_PER_MILLION_TOKENS = 3
const NOISE = 0.2
const TEXT_CHUNK = ''.padEnd(100, 'Some text. ')
/** The CLI cuts a longer result. */
const MAX_TOOL_RESULT_BYTES = 25_000

/** Returns tool calls whose results add up to `byteCount`. */
function createToolCalls(byteCount: number): ScriptedResponse['tools'] {
  const length = Math.max(Math.ceil(byteCount / MAX_TOOL_RESULT_BYTES), 1)
  const command = `yes Some text. | head -c ${Math.round(byteCount / length)}`
  return Array.from({ length }, () => ({ name: 'Bash', input: { command } }))
}

/** The next request grows by a response's visible text and then by tool results. Any other output is hidden, like thinking. */
function createSession(random: Random): ScriptedResponse[] {
  const session = generateSession(random)
  const endIndex = session.findIndex(
    ({ tokens, conversation }) =>
      tokens.cacheRead + tokens.cacheWrite > MAX_PROMPT_TOKENS || conversation !== session[0]?.conversation,
  )
  const requests = session.slice(0, endIndex === -1 ? undefined : endIndex)
  return requests.map(({ tokens: { cacheRead, cacheWrite, output: outputTokens } }, index) => {
    const next = requests[index + 1]
    const tokens = {
      input: 0,
      cacheRead: Math.round(cacheRead),
      cacheWrite: Math.round(cacheWrite),
      output: Math.round(outputTokens * random.nextFactor(NOISE)),
    }
    const addedBytes = BYTES_PER_TOKEN * (next?.tokens.cacheWrite ?? 0)
    const textBytes = Math.min(BYTES_PER_TOKEN * tokens.output, addedBytes)
    return {
      ...(next && { tools: createToolCalls(addedBytes - textBytes) }),
      tokens,
      text: TEXT_CHUNK,
      chunks: Math.max(Math.round(textBytes / TEXT_CHUNK.length), 1),
      delayMs: 150,
      holdMs: Math.min(Math.round(outputTokens / 10), 3000),
    }
  })
}

async function runFleet(arm: Arm, pointsPerUsd: number, seed: number): Promise<{ percent: number; paidCount: number }> {
  const random = new Random(seed)
  const steps = Array.from({ length: SESSION_COUNT }, (_, index) => ({
    prompt: `Task ${index}.`,
    responses: createSession(random),
  }))
  const windows = {
    five_hour: { percent: START_PERCENT, perMillionTokens: pointsPerUsd * SONNET_USD_PER_MILLION_TOKENS },
  }
  const account = { windows, overage: true, chargeAt: 'end', wholePoints: true } as const
  const mock = await startMock({ formatVersion: 1, routeByPrompt: true, account, steps })
  const prompts = steps.map(({ prompt }) => prompt)
  async function runWorker(): Promise<void> {
    while (prompts.length > 0) if ((await runArm(mock, { ...arm, prompt: prompts.shift() })).isStopped) return
    throw new Error('The tasks ended before the limit was reached.')
  }
  try {
    await Promise.all(Array.from({ length: WORKER_COUNT }, runWorker))
    return {
      percent: Number(mock.account?.percentOf('five_hour')),
      paidCount: mock.exchanges.filter(({ isPaid }) => isPaid).length,
    }
  } finally {
    await mock.close()
  }
}

export async function measureRealCeiling(sdk: Sandbox): Promise<Row[]> {
  const rows: Row[] = []
  for (const [adapter, disableAllHooks] of [
    ['interceptor', false],
    ['hooks alone', true],
  ] as const) {
    const options = { model: 'claude-sonnet-4-5', settings: { disableAllHooks }, rateLimits: { budget: {} } }
    const arm = { ...createLibraryArm(sdk, options), accountName: 'work' }
    for (const pointsPerUsd of [3.6, 8.9]) {
      const runs = []
      while (runs.length < RUN_COUNT) runs.push(await runFleet(arm, pointsPerUsd, 1000 + runs.length))
      const paidRunCount = runs.filter(({ paidCount }) => paidCount > 0).length
      const percents = runs.map(({ percent }) => percent)
      rows.push({
        work: `8 real CLIs, ${pointsPerUsd} points per $, ${adapter}`,
        beside: 'a limit of 100%',
        result: `${paidRunCount} of ${RUN_COUNT} runs paid; ended at ${computeMedian(percents).toFixed(1)}% (${Math.min(...percents).toFixed(1)} to ${Math.max(...percents).toFixed(1)})`,
        target: 'none paid',
        isMet: paidRunCount === 0,
      })
    }
  }
  return rows
}
