import { filterByTopic, isAfter, type Observation } from './observations.js'
import type { OverageSpend, PlanState } from './plan-types.js'
import { getWindowId, isAccountWide, type Reading, toWholePercent } from './reading.js'
import type { BucketName } from './types.js'

/** `endsAtSeconds` equals the reset, except after a late one. */
export type Window = Reading & { observedAtMs: number; endsAtSeconds: number }

type Cause = Observation & { kind?: BucketName; percent?: number; reason?: string; model?: string }

/** One reason why the plan's state is not `ok`. */
export type Restriction = { state: Exclude<PlanState['state'], 'unknown' | 'ok'>; cause: Cause; endsAtSeconds: number }

/** The usage of a login at one moment. */
export type UsageSnapshot = {
  /** The live windows, sorted by name. */
  windows: readonly Window[]
  restrictions: readonly Restriction[]
  spend?: OverageSpend
  hasHadWindow: boolean
  /** When the next window or restriction expires. */
  validUntilSeconds: number
}

export const getEndSeconds = ({ endsAt }: Observation): number => endsAt ?? Number.POSITIVE_INFINITY

const compareRecency = (first: Observation, second: Observation): number => second.to - first.to

function findLatestReading(observations: readonly Observation[], kind: BucketName) {
  return filterByTopic(observations, 'window')
    .filter((reading) => getWindowId(reading.kind) === getWindowId(kind))
    .sort(compareRecency)[0]
}

function listRestrictions(observations: readonly Observation[], nowSeconds: number): Restriction[] {
  const [served, allowances] = [filterByTopic(observations, 'served'), filterByTopic(observations, 'allowance')]
  const refillsAtSeconds = Math.max(0, ...filterByTopic(observations, 'refill').map(({ refillsAt }) => refillsAt))

  const isActive = (cause: Cause): boolean => {
    // Paid overage that names no window ends when a refresh shows room.
    const reading = findLatestReading(observations, cause.kind ?? (cause.topic === 'served' ? 'seven_day' : ''))
    const hasDropped = reading && isAfter(reading, cause) && toWholePercent(reading.utilization) < (cause.percent ?? 0)
    if (getEndSeconds(cause) <= nowSeconds || hasDropped) return false
    // A served request gives no information on another model's window.
    return !isAccountWide(cause.kind) || !served.some((response) => isAfter(response, cause))
  }
  const restrict = (state: Restriction['state'], cause: Cause, endsAtSeconds = getEndSeconds(cause)): Restriction[] => [
    { state, cause, endsAtSeconds },
  ]
  // Paid overage bypasses a full window, so a block also ends when the allowance refills.
  const block = (cause: Cause, isPaid = false): Restriction[] => {
    const bypassSeconds = refillsAtSeconds * 1000 > cause.observedAtMs ? refillsAtSeconds : Number.POSITIVE_INFINITY
    if (isPaid || bypassSeconds <= nowSeconds) return isAccountWide(cause.kind) ? restrict('overage', cause) : []
    const state = isAccountWide(cause.kind) ? 'blocked' : 'model-blocked'
    return restrict(state, cause, Math.min(getEndSeconds(cause), bypassSeconds))
  }

  const blocks = filterByTopic(observations, 'block').filter(isActive)
  const canPay = allowances.length > 0 && allowances.every(({ isAvailable }) => isAvailable)
  return [
    ...blocks.flatMap((cause) => block(cause)),
    // A refresh has no response status, so a full window counts as a block until a response arrives.
    ...filterByTopic(observations, 'full')
      .filter((cause) => isActive(cause) && !blocks.some(({ kind }) => getWindowId(kind) === getWindowId(cause.kind)))
      .flatMap((cause) => block(cause, canPay)),
    ...filterByTopic(observations, 'refusal')
      .filter(isActive)
      .flatMap((cause) => (cause.reason ? restrict('refused', cause) : cause.endsAt ? block(cause) : [])),
    ...served.filter(isActive).flatMap((cause) => {
      const isExhausted = allowances.some((allowance) => !allowance.isAvailable && isAfter(allowance, cause))
      if (cause.outcome === 'allowed' || (cause.outcome === 'overage' && isExhausted)) return []
      return restrict(cause.outcome, cause)
    }),
  ]
}

function computeSpend(observations: readonly Observation[]): OverageSpend | undefined {
  const [latest, earlier] = filterByTopic(observations, 'spend').sort(compareRecency)
  const { used, ...known } = (latest?.kind && earlier?.spend) || {}
  const isUsedCurrent = used !== undefined && earlier?.spend.percentUsed === latest?.spend.percentUsed
  const spend = isUsedCurrent ? { ...earlier?.spend } : { ...known, ...latest?.spend }
  return Object.keys(spend).length > 0 ? spend : undefined
}

export function computeUsageSnapshot(observations: readonly Observation[], nowSeconds: number): UsageSnapshot {
  const kinds = [...new Set(filterByTopic(observations, 'window').map(({ kind }) => kind))].sort()
  const windows = kinds.flatMap((kind) => {
    const reading = findLatestReading(observations, kind)
    if (!reading || getEndSeconds(reading) <= nowSeconds) return []
    const { utilization, resetsAt, observedAtMs } = reading
    return { kind, utilization, resetsAt, observedAtMs, endsAtSeconds: getEndSeconds(reading) }
  })
  const restrictions = listRestrictions(observations, nowSeconds)
  const validUntilSeconds = Math.min(...[...windows, ...restrictions].map(({ endsAtSeconds }) => endsAtSeconds))
  return { windows, restrictions, spend: computeSpend(observations), hasHadWindow: kinds.length > 0, validUntilSeconds }
}
