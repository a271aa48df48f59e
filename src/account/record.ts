// The stored format of an account, and how two copies of it merge. All times are on the store's clock.
import * as z from 'zod/mini'
import type { RefreshState } from '../sdk/refresher.js'
import type { ModelCost } from '../usage/calibration.js'
import { mergeObservations } from '../usage/concurrent.js'
import type { Ledger } from '../usage/ledger.js'
import type { Observation } from '../usage/observations.js'
import { isResetTime, toReading } from '../usage/reading.js'

/** `ticket` holds a request's position in the queue. `probe` is a reservation that others wait for. */
export type Lease = {
  id: string
  type: 'refresh' | 'reservation' | 'probe' | 'ticket'
  expiresAtMs: number
  cost?: ModelCost
}

/** The fields after `probedAt` are absent from records of 0.2.0, which keeps them when it writes. */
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
  ledger?: Ledger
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
const cost = { model: text, usd: number }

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

const meterSchema = z.object({
  kind: text,
  resetsAtSeconds: number,
  percent: number,
  fraction: number,
  coveredUntilMs: number,
  unreportedCosts: z.array(z.object({ ...cost, settledAtMs: number })),
  unexplainedPoints: number,
  calibration: z.array(z.object({ ...cost, points: number })),
  attributedPoints: number,
  labels: z.array(z.tuple([text, number])),
  earlyResetAtMs: optionalNumber,
  refusal: z.optional(z.object({ points: number, limit: number })),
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
  ledger: z.optional(
    z.object({ meters: z.array(meterSchema), samples: z.array(z.object({ ...cost, predictedUsd: number })) }),
  ),
  leases: z.optional(
    z.array(z.object({ id: text, type: text, expiresAtMs: number, cost: z.optional(z.object(cost)) })),
  ),
  writers: z.optional(z.array(z.tuple([text, number, number]))),
  statusLines: z.optional(z.array(z.tuple([text, text]))),
})

export function createEmptyRecord(name: string, since = 0): AccountRecord {
  return { formatVersion: FORMAT_VERSION, name, since, facts: [], pull: {} }
}

/**
 * Returns undefined if `json` is corrupt.
 * @throws For a newer format.
 */
export function parseRecord(json: string): AccountRecord | undefined {
  let data: { formatVersion?: unknown } | null
  try {
    data = JSON.parse(json)
  } catch {
    return undefined
  }
  if (typeof data?.formatVersion === 'number' && data.formatVersion > FORMAT_VERSION) {
    throw new Error(`the record has format ${data.formatVersion}, which needs a newer agent-sdk-rate-limits`)
  }
  return z.safeParse(recordSchema, data).success ? (data as AccountRecord) : undefined
}

/** Shifts timestamps that are ahead of `nowMs`. After a clock is set back, they would supersede every new observation. */
export function clampFutureTimestamps(record: AccountRecord, nowMs: number): AccountRecord {
  const leadMs = Math.max(record.since, ...record.facts.map(({ to }) => to)) - nowMs
  if (leadMs <= CLOCK_SKEW_MS) return record
  const facts = record.facts.map((fact) => ({ ...fact, from: fact.from - leadMs, to: fact.to - leadMs }))
  return { ...record, since: Math.max(record.since - leadMs, 0), facts, pull: {}, probedAt: undefined }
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

/** Whether the two have a hash of the same kind that differs. */
export function isOtherLogin(first: LoginHashes, second: LoginHashes): boolean {
  return (['login', 'organization'] as const).some((key) => first[key] && second[key] && first[key] !== second[key])
}
