// Sessions of requests with realistic costs: generated from published quantiles, or read from a trace.
import { readFileSync } from 'node:fs'
import { parse } from 'csv-parse/sync'
import type { TokenCounts } from '../../src/estimate/cost.js'
import type { Random } from './random.js'

/** `conversation` changes at a compaction. `usd` is the list price. */
export type Request = { model: string; conversation: string; tokens: TokenCounts; usd: number }
export type Workload = (random: Random) => readonly Request[]

/** Cost in dollars by quantile. The median, p90, p99 and maximum are published; the rest interpolate. */
const COST_QUANTILES = [
  [0, 0.008],
  [0.5, 0.044],
  [0.9, 0.16],
  [0.99, 0.87],
  [0.999, 2.5],
  [1, 6.72],
] as const
export const USD_PER_TOKEN: TokenCounts = { input: 3e-6, cacheRead: 0.3e-6, cacheWrite: 6e-6, output: 15e-6 }
const FIRST_REQUEST_USD = 0.16
const MEAN_SESSION_LENGTH = 26
const COMPACTION_TOKENS = 150_000
const MAX_OUTPUT_TOKENS = 64_000

let conversationCount = 0

export const weighTokens = (tokens: TokenCounts, weights: TokenCounts): number =>
  tokens.input * weights.input +
  tokens.cacheRead * weights.cacheRead +
  tokens.cacheWrite * weights.cacheWrite +
  tokens.output * weights.output

function drawCostUsd(random: Random): number {
  const quantile = random.next()
  const index = COST_QUANTILES.findIndex(([upper]) => upper > quantile)
  const [[lowQuantile, lowUsd] = [0, 0], [highQuantile, highUsd] = [1, 0]] = COST_QUANTILES.slice(index - 1)
  return lowUsd * (highUsd / lowUsd) ** ((quantile - lowQuantile) / (highQuantile - lowQuantile))
}

/** On average two thirds of what a request costs beyond its cache reads is cache writes. The rest is output. */
export const generateSession: Workload = (random) => {
  const requests: Request[] = []
  let cacheRead = 0
  do {
    if (cacheRead > COMPACTION_TOKENS) cacheRead = 0
    const cacheReadUsd = cacheRead * USD_PER_TOKEN.cacheRead
    const isFirst = cacheRead === 0
    if (isFirst) conversationCount++
    const usd = isFirst ? FIRST_REQUEST_USD : Math.max(drawCostUsd(random), cacheReadUsd + 0.002)
    const outputUsd = (usd - cacheReadUsd) * (isFirst ? 0.05 : (2 * random.next()) / 3)
    const output = Math.min(outputUsd / USD_PER_TOKEN.output, MAX_OUTPUT_TOKENS)
    const cacheWrite = (usd - cacheReadUsd - output * USD_PER_TOKEN.output) / USD_PER_TOKEN.cacheWrite
    const tokens = { input: 0, cacheRead, cacheWrite, output }
    requests.push({ model: 'claude-sonnet', conversation: String(conversationCount), tokens, usd })
    cacheRead += cacheWrite
  } while (random.next() > 1 / MEAN_SESSION_LENGTH)
  return requests
}

/** @throws If a record lacks one of the columns, or has no number in one of `numberColumns`. */
export function readCsv(path: string, textColumns: string[], numberColumns: string[]): Record<string, string>[] {
  const columns = (names: string[]): string[] => names.map((name) => name.toLowerCase())
  const rows: Record<string, string>[] = parse(readFileSync(path), {
    columns,
    bom: true,
    skip_empty_lines: true,
    trim: true,
  })
  if (rows.length === 0) throw new Error(`${path} has no records.`)
  for (const [index, row] of rows.entries()) {
    const invalid =
      textColumns.find((name) => !row[name]) ?? numberColumns.find((name) => !row[name] || !(Number(row[name]) >= 0))
    if (invalid) throw new Error(`${path}: record ${index + 1} has no valid "${invalid}".`)
  }
  return rows
}

export function readTrace(path: string): (Request & { seconds: number })[] {
  const numberColumns = ['seconds', 'input', 'output', 'cache_read', 'cache_write_5m', 'cache_write_1h', 'usd']
  return readCsv(path, ['session', 'model'], numberColumns).map((row) => ({
    seconds: Number(row.seconds),
    model: String(row.model),
    conversation: String(row.session),
    tokens: {
      input: Number(row.input),
      cacheRead: Number(row.cache_read),
      cacheWrite: Number(row.cache_write_5m) + Number(row.cache_write_1h),
      output: Number(row.output),
    },
    usd: Number(row.usd),
  }))
}

/** Draws whole sessions from `requests`. */
export function createTraceWorkload(requests: readonly Request[]): Workload {
  const sessions = new Map<string, Request[]>()
  for (const request of requests)
    sessions.set(request.conversation, [...(sessions.get(request.conversation) ?? []), request])
  const list = [...sessions.values()]
  return (random) => list[Math.floor(random.next() * list.length)] ?? []
}
