// Two cells of the simulation with real CLIs, each worker a process: the default budget, a new account and overage on.
import type { ScriptedResponse } from '../../conformance/fixture/schema.js'
import { startMock } from '../../conformance/mock/start.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { Random } from '../simulation/random.js'
import { generateSession } from '../simulation/workload.js'
import type { Row } from './measure.js'
import { type Arm, createLibraryArm, runArm } from './one-shot.js'
import { computeMedian } from './statistics.js'
import { READ_TOOL } from './workload.js'

const [WORKER_COUNT, RUN_COUNT, SESSION_COUNT] = [8, 10, 40]
const MAX_PROMPT_TOKENS = 125_000
const START_PERCENT = 60
const SONNET_USD_PER_MILLION_TOKENS = 3
const NOISE = 0.2
const FILLER = 'Some text. '.padEnd(1000, 'Some text. ')

/** Each response has the tokens of its request, and as much text as makes the next request grow as it should. */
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
    const chunks = Math.max(Math.round((4 * (next?.tokens.cacheWrite ?? 0)) / FILLER.length), 1)
    return {
      ...(next && READ_TOOL),
      tokens,
      text: FILLER,
      chunks,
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
