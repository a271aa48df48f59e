// Detects when usage must be read again before requests can go ahead in parallel.
import type { UsageView } from '../limits/view.js'
import type { Violation } from '../limits/violations.js'
import { isWindowOfModel } from '../usage/models.js'
import { filterByTopic, type Observation } from '../usage/observations.js'
import { isAccountWide } from '../usage/reading.js'
import { getRequestKind, listBackoffs, type RequestScope } from '../usage/scope.js'

/**
 * `initial`: usage was never read, or not recently. `recovery`: something that restricted requests has ended, so a
 * failure counts toward the back-off. `stale`: the budget is spent on old readings alone.
 */
export type ProbeReason = 'initial' | 'recovery' | 'stale'

/** A refresh resolves the need if it is newer than `sinceMs`. */
export type ProbeNeed = { reason: ProbeReason; sinceMs: number }

/** After this long without a reading, use elsewhere may have filled a window. */
const MAX_READING_AGE_MS = 600_000
const STALE_AFTER_MS = 6 * 3_600_000

function isInScope(observation: Observation, request: RequestScope): boolean {
  if (observation.topic === 'billing') return observation.kind === getRequestKind(request)
  if (observation.topic !== 'window' && observation.topic !== 'block' && observation.topic !== 'refusal') return false
  const kind = 'kind' in observation ? observation.kind : ''
  return isAccountWide(kind) || (request.model !== undefined && isWindowOfModel(kind, request.model))
}

export function findProbeNeed({ observations, nowMs }: UsageView, request: RequestScope): ProbeNeed | undefined {
  const getLastStartMs = (isIncluded: (observation: Observation) => boolean): number =>
    Math.max(...observations.filter(isIncluded).map(({ from }) => from))
  const readAtMs = getLastStartMs(({ topic }) => topic === 'window' || topic === 'served' || topic === 'refresh')
  const readForKindAtMs = getLastStartMs(
    (observation) =>
      observation.topic === 'refresh' || (observation.topic === 'billing' && isInScope(observation, request)),
  )
  const expiries = [
    ...observations.filter((observation) => isInScope(observation, request)),
    ...listBackoffs(observations, request),
  ]
    .filter((observation) => {
      const endsAtMs = (observation.endsAt ?? 0) * 1000
      const isForOneKind =
        observation.topic === 'billing' || ('kind' in observation && !isAccountWide(observation.kind))
      return endsAtMs > 0 && endsAtMs <= nowMs && endsAtMs > (isForOneKind ? readForKindAtMs : readAtMs)
    })
    .map(({ endsAt = 0 }) => endsAt * 1000)
  if (expiries.length > 0) return { reason: 'recovery', sinceMs: Math.max(...expiries) }
  const arrivedAtMs = Math.max(...observations.map(({ to }) => to))
  return nowMs - arrivedAtMs > MAX_READING_AGE_MS
    ? { reason: 'initial', sinceMs: nowMs - MAX_READING_AGE_MS }
    : undefined
}

/** Whether an early reset or an upgrade may have ended every one of `violations`. */
export function areViolationsStale(violations: readonly Violation[], nowMs: number): boolean {
  return violations.every(({ observedAtMs }) => nowMs - observedAtMs > STALE_AFTER_MS)
}

/** Whether one more request could be paid. With overage on it always could: use elsewhere may have filled a window. */
export function couldBeBilled({ observations, snapshot }: UsageView, violations: readonly Violation[]): boolean {
  if (violations.some(({ type }) => type === 'overage' || type === 'spend')) return true
  const allowances = filterByTopic(observations, 'allowance')
  if (allowances.length > 0) return allowances.some(({ isAvailable }) => isAvailable)
  return snapshot.windows.some(({ utilization }) => utilization >= 1)
}
