// Sessions of requests with realistic costs: generated from published quantiles, or read from a trace.
import { readFileSync } from 'node:fs'
import { parse } from 'csv-parse/sync'
import type { Random } from './random.js'

export type Request = { model: string; sizeBytes: number; outputTokens: number; usd: number }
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
const USD_PER_TOKEN = { cacheRead: 0.3e-6, cacheWrite: 6e-6, output: 15e-6 }
const FIRST_REQUEST_USD = 0.16
const MEAN_SESSION_LENGTH = 26
const COMPACTION_TOKENS = 150_000
const MAX_OUTPUT_TOKENS = 64_000
const BYTES_PER_TOKEN = 4

function drawCostUsd(random: Random): number {
  const quantile = random.next()
  const index = COST_QUANTILES.findIndex(([upper]) => upper > quantile)
  const [[lowQuantile, lowUsd] = [0, 0], [highQuantile, highUsd] = [1, 0]] = COST_QUANTILES.slice(index - 1)
  return lowUsd * (highUsd / lowUsd) ** ((quantile - lowQuantile) / (highQuantile - lowQuantile))
}

/** On average two thirds of what a request costs beyond its cache reads is cache writes. The rest is output. */
export const generateSession: Workload = (random) => {
  const requests: Request[] = []
  let contextTokens = 0
  do {
    if (contextTokens > COMPACTION_TOKENS) contextTokens = 0
    const cacheReadUsd = contextTokens * USD_PER_TOKEN.cacheRead
    const isFirst = contextTokens === 0
    const usd = isFirst ? FIRST_REQUEST_USD : Math.max(drawCostUsd(random), cacheReadUsd + 0.002)
    const outputUsd = (usd - cacheReadUsd) * (isFirst ? 0.05 : (2 * random.next()) / 3)
    const outputTokens = Math.min(outputUsd / USD_PER_TOKEN.output, MAX_OUTPUT_TOKENS)
    const cacheWriteUsd = usd - cacheReadUsd - outputTokens * USD_PER_TOKEN.output
    contextTokens += cacheWriteUsd / USD_PER_TOKEN.cacheWrite
    requests.push({ model: 'claude-sonnet', sizeBytes: Math.round(contextTokens * BYTES_PER_TOKEN), outputTokens, usd })
  } while (random.next() > 1 / MEAN_SESSION_LENGTH)
  return requests
}

const TRACE_COLUMNS = ['session', 'model', 'input', 'output', 'cache_read', 'cache_write_5m', 'cache_write_1h', 'usd']

/** Reads a CSV file with `TRACE_COLUMNS`. The workload draws whole sessions from it. */
export function readTrace(path: string): Workload {
  const columns = (names: string[]): string[] => names.map((name) => name.toLowerCase())
  const rows: Record<string, string>[] = parse(readFileSync(path), {
    columns,
    bom: true,
    skip_empty_lines: true,
    trim: true,
  })
  const sessions = new Map<string | undefined, Request[]>()
  for (const [index, row] of rows.entries()) {
    const invalid = TRACE_COLUMNS.find((name, column) => !row[name] || (column > 1 && !(Number(row[name]) >= 0)))
    if (invalid) throw new Error(`${path}: record ${index + 1} has no valid "${invalid}".`)
    const inputTokens =
      Number(row.input) + Number(row.cache_read) + Number(row.cache_write_5m) + Number(row.cache_write_1h)
    const request = {
      model: String(row.model),
      sizeBytes: inputTokens * BYTES_PER_TOKEN,
      outputTokens: Number(row.output),
      usd: Number(row.usd),
    }
    sessions.set(row.session, [...(sessions.get(row.session) ?? []), request])
  }
  const list = [...sessions.values()]
  if (list.length === 0) throw new Error(`${path} has no records.`)
  return (random) => list[Math.floor(random.next() * list.length)] ?? []
}
