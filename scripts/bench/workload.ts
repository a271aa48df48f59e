import type { FixtureData, ScriptedResponse } from '../../conformance/fixture/schema.js'

/** A request of about a cent. Its cost is all input, so that a label's total shows how many were counted. */
export const BENCH_REQUEST = { model: 'claude-sonnet-4-5', promptTokens: 3000 }
export const BENCH_TOKENS = { input: 3000, cacheRead: 0, cacheWrite: 0, output: 0 }

export const READ_TOOL = { tools: [{ name: 'Read', input: { file_path: 'notes.txt' } }] }

export function createResponse(percent: number, reset = '+5h'): ScriptedResponse {
  return {
    unified: {
      status: 'allowed',
      'representative-claim': 'five_hour',
      reset,
      '5h-utilization': percent / 100,
      '5h-reset': reset,
      '7d-utilization': 0.03,
      '7d-reset': '+6d',
    },
  }
}

export const createFixture = (responses: ScriptedResponse[]): FixtureData => ({
  formatVersion: 1,
  steps: [{ responses }],
})

/** Each response is one point above the last, so that every one is a change. */
export const createRisingFixture = (length: number): FixtureData =>
  createFixture(Array.from({ length }, (_, index) => createResponse(index + 1)))

export const SHORT: ScriptedResponse[] = [createResponse(7)]
export const LONG: ScriptedResponse[] = [{ ...createResponse(7), chunks: 30_000 }]
export const LARGE_PROMPT_BYTES = 600_000
export const FIFTY_REQUESTS: ScriptedResponse[] = Array.from({ length: 50 }, (_, index) => ({
  ...createResponse(index + 1),
  ...(index < 49 && READ_TOOL),
  delayMs: 1000,
}))
