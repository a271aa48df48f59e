import type { BucketName, UsageWindow } from './types.js'

export type Pace = {
  /** The percentage that even use would have reached now. */
  expectedPercent: number
  /** The percentage at the reset, at the average rate so far. */
  projectedPercent: number
  /** When that rate reaches 100%, in ISO 8601. Absent if the reset comes first. */
  runsOutAt?: string
}

/** Both times are ISO 8601. `earlyResetAt` is set by an account that saw the window drop before its reset. */
export type PacedWindow = UsageWindow & { observedAt?: string; earlyResetAt?: string }

const HOUR_MS = 3_600_000
/** Before this fraction of a window, one response would decide the projection. */
const MIN_ELAPSED_FRACTION = 0.05

export const roundPoints = (points: number): number => Math.round(points * 100) / 100

/** Returns NaN for a window of unknown length. */
export function getWindowLengthMs(kind: BucketName): number {
  return kind === 'five_hour' ? 5 * HOUR_MS : /^seven_day(_|$)/.test(kind) ? 7 * 24 * HOUR_MS : Number.NaN
}

/**
 * Projects a window's usage from the time of its reading.
 * Returns undefined for a reading in the first 5% of the window, after the reset, or if the length is unknown.
 */
export function pace(window: PacedWindow, now: number | Date = Date.now()): Pace | undefined {
  const { kind, percentUsed, resetsAt, observedAt, earlyResetAt } = window
  const [nowMs, endMs] = [Number(now), Date.parse(resetsAt)]
  const startMs = Math.max(endMs - getWindowLengthMs(kind), earlyResetAt ? Date.parse(earlyResetAt) : 0)
  const elapsedMs = Math.min(observedAt ? Date.parse(observedAt) : nowMs, nowMs) - startMs
  const lengthMs = endMs - startMs
  if (!(elapsedMs / lengthMs >= MIN_ELAPSED_FRACTION && nowMs < endMs && percentUsed >= 0)) return undefined
  const projectedPercent = roundPoints((percentUsed * lengthMs) / elapsedMs)
  const projection = { expectedPercent: roundPoints((100 * (nowMs - startMs)) / lengthMs), projectedPercent }
  if (projectedPercent <= 100) return projection
  const runsOutAtMs = Math.max(startMs + Math.round((elapsedMs * 100) / percentUsed), nowMs)
  return { ...projection, runsOutAt: new Date(runsOutAtMs).toISOString() }
}
