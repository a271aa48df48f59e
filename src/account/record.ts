// The stored format of an account, and how two copies of it merge. All times are on the store's clock.
import * as z from 'zod/mini'
import type { CountedCost } from '../estimate/filter.js'
import { EMPTY_LEDGER, getLatestTimeMs, type Ledger, rewindLedger } from '../estimate/ledger.js'
import type { RunUsage } from '../estimate/run-usage.js'
import type { RefreshState } from '../sdk/refresher.js'
import { mergeObservations } from '../usage/concurrent.js'
import type { Observation } from '../usage/observations.js'
import { isResetTime, toReading } from '../usage/reading.js'
import { requireKnownFormat } from './documents.js'
import { costShape, parseLedger } from './ledger-format.js'

/**
 * `ticket` holds a request's position in the queue. `probe` is a reservation that others wait for.
 * `finish` reserves the requests of a wrap-up, and `intent` announces that a run will need them.
 */
export type Lease = {
  id: string
  type: 'refresh' | 'reservation' | 'probe' | 'ticket' | 'finish' | 'intent'
  expiresAtMs: number
  predicted?: CountedCost
  runId?: string
}

/** What a run has used so far. */
export type RunTally = {
  usage: RunUsage
  waitedMs: number
  /** The end of the last wait, so that sessions that wait together count that time once. */
  waitEndedAtMs: number
  /** Set by a wrap-up. Until `untilMs`, a new turn needs room for `costs`. */
  wrapUp?: { costs: readonly CountedCost[]; untilMs: number }
}

/** Earlier releases keep the fields that they do not know when they write, except at `forget` or a change of login. */
export type AccountRecord = {
  formatVersion: typeof FORMAT_VERSION
  name: string
  /** Observations before this time were forgotten, or belonged to another login. */
  since: number
  /** A hash of the login's email and organization name. */
  login?: string
  facts: readonly Observation[]
  pull: RefreshState
  /** When a run last sent a request to check a stale reading. */
  probedAt?: number
  /** A hash of the organization id in the last response. */
  organization?: string
  /** The login that `organization` replaced during a run. */
  formerLogin?: string
  estimate: Ledger
  /** The usage of each `run` command's sessions together. */
  tallies?: readonly (RunTally & { id: string })[]
  /** Changes whenever the saved budget does. */
  budgetRevision?: string
  /** Hashes of the other payers whose responses carry the plan's usage. */
  gateways?: readonly string[]
  /** Hashes of the sessions that were told to wrap up, and not yet that this has ended. */
  notifiedSessions?: readonly string[]
  leases?: readonly Lease[]
  /** The last change of each recent writer, which makes a repeated write idempotent. */
  writers?: readonly (readonly [id: string, sequence: number, writtenAtMs: number])[]
  /** Hashes of the values that recent sessions gave to `usage --status-line`. */
  statusLines?: readonly (readonly [session: string, value: string])[]
}

const FORMAT_VERSION = 1
/** Synchronized clocks differ by less. */
export const CLOCK_SKEW_MS = 2000

const [number, text] = [z.number(), z.string()]
const [optionalNumber, optionalText] = [z.optional(number), z.optional(text)]
const costs = z.array(z.object(costShape))

const observationSchema = z
  .looseObject({
    topic: text,
    from: number,
    to: number,
    observedAtMs: number,
    endsAt: optionalNumber,
    kind: optionalText,
  })
  .check(
    z.refine(({ topic, kind, utilization, resetsAt, spend, observedAtMs, endsAt }) => {
      if (!isResetTime(observedAtMs / 1000) || (endsAt && !isResetTime(endsAt))) return false
      if (topic === 'spend') return typeof spend === 'object' && spend !== null
      return topic !== 'window' || (kind !== undefined && toReading('', utilization, resetsAt || 1) !== undefined)
    }),
  )

const tallySchema = z.object({
  id: text,
  usage: z.array(z.object({ kind: text, points: number, confirming: costs, recent: costs })),
  waitedMs: number,
  waitEndedAtMs: number,
  wrapUp: z.optional(z.object({ costs, untilMs: number })),
})

const recordSchema = z.object({
  formatVersion: z.literal(FORMAT_VERSION),
  name: text,
  since: number,
  login: optionalText,
  facts: z.array(observationSchema),
  pull: z.object({
    answeredAt: optionalNumber,
    fingerprint: optionalText,
    failures: optionalNumber,
    retryAt: optionalNumber,
  }),
  probedAt: optionalNumber,
  organization: optionalText,
  formerLogin: optionalText,
  tallies: z.optional(z.array(tallySchema)),
  budgetRevision: optionalText,
  gateways: z.optional(z.array(text)),
  notifiedSessions: z.optional(z.array(text)),
  leases: z.optional(
    z.array(z.object({ id: text, type: text, expiresAtMs: number, predicted: z.optional(z.object(costShape)) })),
  ),
  writers: z.optional(z.array(z.tuple([text, number, number]))),
  statusLines: z.optional(z.array(z.tuple([text, text]))),
})

export function createEmptyRecord(name: string, since = 0): AccountRecord {
  return { formatVersion: FORMAT_VERSION, name, since, facts: [], pull: {}, estimate: EMPTY_LEDGER }
}

/** Returns `record` without its usage. What belongs to running processes stays. */
export function clearUsage(record: AccountRecord, since: number): AccountRecord {
  const { name, leases, statusLines, tallies, budgetRevision, notifiedSessions } = record
  return { ...createEmptyRecord(name, since), leases, statusLines, tallies, budgetRevision, notifiedSessions }
}

/**
 * Returns undefined if `json` is corrupt.
 * @throws For a newer format.
 */
export function parseRecord(json: string): AccountRecord | undefined {
  let data: { formatVersion?: unknown; estimate?: { formatVersion?: unknown }; ledger?: unknown } | null
  try {
    data = JSON.parse(json)
  } catch {
    return undefined
  }
  requireKnownFormat(data?.formatVersion, 'the record')
  requireKnownFormat(data?.estimate?.formatVersion, "the record's estimate")
  if (!data || !z.safeParse(recordSchema, data).success) return undefined
  const estimate = parseLedger(data.estimate, data.ledger)
  return { ...data, estimate, ...(!data.estimate && { ledger: undefined }) } as AccountRecord
}

/** Shifts timestamps that are ahead of `nowMs`. After a clock is set back, they would supersede every new observation. */
export function clampFutureTimestamps(record: AccountRecord, nowMs: number): AccountRecord {
  const leadMs = Math.max(record.since, getLatestTimeMs(record.estimate), ...record.facts.map(({ to }) => to)) - nowMs
  if (leadMs <= CLOCK_SKEW_MS) return record
  const facts = record.facts.map((fact) => ({ ...fact, from: fact.from - leadMs, to: fact.to - leadMs }))
  const estimate = rewindLedger(record.estimate, leadMs)
  return { ...record, since: Math.max(record.since - leadMs, 0), facts, estimate, pull: {}, probedAt: undefined }
}

/** Merges the observations of both copies. The other fields only change in the store, so there `stored` wins. */
export function mergeRecords(stored: AccountRecord, local: AccountRecord): AccountRecord {
  const [newer, older] = local.since > stored.since ? [local, stored] : [stored, local]
  const isSameEpoch = newer.since === older.since
  const login = newer.login ?? (isSameEpoch ? older.login : undefined)
  const isCompatible = !isOtherLogin(older, { login, organization: newer.organization })
  const added = isCompatible ? older.facts.filter(({ to }) => isSameEpoch || to > newer.since) : []
  return { ...newer, login, facts: mergeObservations(newer.facts, added) }
}

export type LoginHashes = Pick<AccountRecord, 'login' | 'organization'>

/** Whether the two have a hash of the same kind that differs, or `second` is the login that `first` replaced. */
export function isOtherLogin(first: LoginHashes & Pick<AccountRecord, 'formerLogin'>, second: LoginHashes): boolean {
  if (first.formerLogin && first.formerLogin === second.login) return true
  return (['login', 'organization'] as const).some((key) => first[key] && second[key] && first[key] !== second[key])
}
