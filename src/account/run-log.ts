// The stored runs of an account: a header line with the format, then one line of JSON per run.
// Live runs are apart from ended ones, so that a heartbeat rewrites little.
import * as z from 'zod/mini'
import { toIsoTime } from '../usage/reading.js'
import { requireKnownFormat } from './documents.js'
import type { Run } from './public-types.js'
import type { StoreConnection } from './store-connection.js'

/** A live run is lost at `expiresAtMs`, unless it is written again. */
type StoredRun = Run & { expiresAtMs?: number }

export const RUN_LEASE_MS = 25_000
const HEADER = '{"formatVersion":1}'
const MAX_ENDED_COUNT = 1000
const RETENTION_MS = 30 * 86_400_000
/** A process that was only suspended can still renew its run until then. */
const LOST_ARCHIVE_DELAY_MS = 3_600_000

const texts = z.array(z.string())
const runSchema = z.looseObject({
  id: z.string(),
  label: z.string(),
  state: z.string(),
  startedAt: z.string(),
  waitedMs: z.number(),
  points: z.record(z.string(), z.number()),
  models: texts,
  sessionIds: texts,
})

function splitLines(text = ''): string[] {
  requireKnownFormat(Number(/^\s*\{\s*"formatVersion":\s*(\d+)/.exec(text)?.[1]), 'The list of runs')
  return text.split('\n').filter((line) => line.startsWith('{"id"'))
}

/** A corrupt line is skipped. */
function parseLine(line: string): StoredRun[] {
  try {
    const run = JSON.parse(line)
    return z.safeParse(runSchema, run).success ? [run] : []
  } catch {
    return []
  }
}

const serializeRun = ({ id, ...run }: StoredRun): string => JSON.stringify({ id, ...run })
const isLineOf = (line: string, { id }: Run): boolean => line.startsWith(`{"id":${JSON.stringify(id)},`)
const isRetained = ({ endedAt }: Run, nowMs: number): boolean => !endedAt || nowMs - Date.parse(endedAt) <= RETENTION_MS

function toRun({ expiresAtMs, ...run }: StoredRun, nowMs: number): Run {
  if (expiresAtMs === undefined || expiresAtMs > nowMs) return run
  const { reason: _reason, resumesAt: _resumesAt, ...rest } = run
  return { ...rest, state: 'lost', endedAt: toIsoTime((expiresAtMs - RUN_LEASE_MS) / 1000) }
}

export class RunLog {
  readonly #live: StoreConnection
  readonly #ended: StoreConnection

  constructor(live: StoreConnection, ended: StoreConnection) {
    this.#live = live
    this.#ended = ended
  }

  /** Returns the runs that have not ended, and recently lost ones. */
  async listLive(): Promise<Run[]> {
    const stored = splitLines(await this.#live.read()).flatMap(parseLine)
    return stored.map((run) => toRun(run, this.#live.clock.now()))
  }

  /** Newest first. */
  async list(): Promise<Run[]> {
    // In this order, so that a run that ends meanwhile is in at least one of them.
    const runs = [...(await this.listLive()), ...splitLines(await this.#ended.read()).flatMap(parseLine)]
    return [...new Map(runs.map((run) => [run.id, run])).values()]
      .filter((run) => isRetained(run, this.#live.clock.now()))
      .sort((first, second) => Number(first.startedAt < second.startedAt) - Number(first.startedAt > second.startedAt))
  }

  async putLive(run: Run): Promise<void> {
    await this.#live.update((text) => {
      const line = serializeRun({ ...run, expiresAtMs: this.#live.clock.now() + RUN_LEASE_MS })
      return [HEADER, ...splitLines(text).filter((other) => !isLineOf(other, run)), line].join('\n')
    })
  }

  /** Moves `run`, and every run that was lost long ago, to the ended ones. */
  async putEnded(run: Run): Promise<void> {
    const live = await this.listLive()
    const nowMs = this.#live.clock.now()
    const isArchived = ({ id, endedAt = '' }: Run): boolean =>
      id !== run.id && nowMs - Date.parse(endedAt) > LOST_ARCHIVE_DELAY_MS
    const moved = [...live.filter(isArchived), run]
    const keepOthers = (text: string | undefined): string[] =>
      splitLines(text).filter((line) => !moved.some((other) => isLineOf(line, other)))
    await this.#ended.update((text) => {
      const lines = [...keepOthers(text), ...moved.map(serializeRun)].slice(-MAX_ENDED_COUNT)
      const firstIndex = lines.findIndex((line) => parseLine(line).some((other) => isRetained(other, nowMs)))
      return [HEADER, ...lines.slice(firstIndex)].join('\n')
    })
    await this.#live.update((text) => [HEADER, ...keepOthers(text)].join('\n'))
  }
}
