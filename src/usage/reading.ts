import type { BucketName } from './types.js'

/** One window at one moment, in the units of the response headers: a fraction and epoch seconds. */
export type Reading = { kind: BucketName; utilization: number; resetsAt: number }

const JITTER_SECONDS = 60
/** The largest time that a Date can represent. */
const MAX_EPOCH_SECONDS = 8.64e12
/** Keeps the percentage arithmetic exact. */
const MAX_UTILIZATION = 1e6

/** The name of Fable's window at the usage endpoint, and in the headers. */
const ALIAS = { from: 'seven_day_fable', to: 'seven_day_overage_included' }

export function isWindowName(name: unknown): name is BucketName {
  return typeof name === 'string' && /^(five_hour|seven_day(_[a-z0-9_]{1,64})?)$/.test(name)
}

/** Returns the canonical name, which is the same for every alias of one window. */
export function getWindowId(kind: BucketName): BucketName {
  return kind === ALIAS.from ? ALIAS.to : kind
}

/** Whether a full window of this kind stops every model. A block that names no window does too. */
export function isAccountWide(kind: BucketName | undefined): boolean {
  return !kind?.startsWith('seven_day_')
}

export function isResetTime(value: unknown): value is number {
  return typeof value === 'number' && value > 0 && value <= MAX_EPOCH_SECONDS
}

/** Returns undefined if either value is invalid. */
export function toReading(kind: BucketName, utilization: unknown, resetsAt: unknown): Reading | undefined {
  const isValid = typeof utilization === 'number' && utilization >= 0 && utilization <= MAX_UTILIZATION
  return isValid && isResetTime(resetsAt) ? { kind, utilization, resetsAt } : undefined
}

/** Like `toReading`, for a source that reports a percentage and an ISO time. */
export function parsePercentReading(kind: BucketName, percent: unknown, resetIso: unknown): Reading | undefined {
  if (typeof percent !== 'number') return undefined
  return toReading(kind, removeFloatNoise(percent / 100), toEpochSeconds(resetIso))
}

export function toEpochSeconds(iso: unknown): number | undefined {
  return [typeof iso === 'string' && Math.round(Date.parse(iso) / 1000)].find(isResetTime)
}

export function toIsoTime(seconds: number): string {
  return new Date(Math.round(seconds * 1000)).toISOString()
}

function removeFloatNoise(value: number): number {
  return Math.round(value * 1e8) / 1e8
}

export function toTwoDecimalPercent(fraction: number): number {
  return Math.floor(removeFloatNoise(fraction * 10_000)) / 100
}

export function toWholePercent(fraction: number): number {
  return Math.floor(toTwoDecimalPercent(fraction))
}

export function isSameReset(firstSeconds: number, secondSeconds: number): boolean {
  return Math.abs(firstSeconds - secondSeconds) <= JITTER_SECONDS
}

/** Whether `reading` differs from its window's entry in `known`, at the precision of `toPercent`. */
export function hasMoved(reading: Reading, known: readonly Reading[], toPercent = toWholePercent): boolean {
  const before = known.find(({ kind }) => kind === reading.kind)
  return (
    before === undefined ||
    toPercent(before.utilization) !== toPercent(reading.utilization) ||
    !isSameReset(before.resetsAt, reading.resetsAt)
  )
}
