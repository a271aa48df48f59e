// The result of evaluating a budget, as a public state and as a sentence.
import { toIsoTime } from '../usage/reading.js'
import { listWindowNames } from '../usage/state.js'
import type { BucketName } from '../usage/types.js'
import type { SpentState, StopReason } from './budget-types.js'

/**
 * One reason why a request may not begin. `resumesAtMs` is infinite if waiting would not help.
 * `estimatedPercent` includes the request, and is present if `percent` alone is under the limit.
 * `readableAtMs` is present if a reading from that time on could show that the request fits.
 * `oversize`: the request alone could use `percent`.
 */
export type Violation = { kind?: BucketName; observedAtMs: number; resumesAtMs: number; readableAtMs?: number } & (
  | {
      type: 'limit' | 'pace' | 'run-limit' | 'spend' | 'oversize'
      percent: number
      limit: number
      estimatedPercent?: number
    }
  | { type: 'block' | 'overage' | 'backoff' | 'fast-mode' }
)

export type TimeFormatter = (timeMs: number) => string

/** The first type that occurs gives the reason. */
const STOP_REASONS: [Violation['type'], StopReason][] = [
  ['run-limit', 'run-limit'],
  ['fast-mode', 'overage'],
  ['overage', 'overage'],
  ['block', 'blocked'],
  ['limit', 'limit'],
  ['oversize', 'limit'],
  ['spend', 'limit'],
  ['pace', 'pace'],
]

export const getResumeTimeMs = (violations: readonly Violation[]): number =>
  Math.max(...violations.map(({ resumesAtMs }) => resumesAtMs))

export function toSpentState(violations: readonly Violation[]): SpentState {
  const resumesAtMs = getResumeTimeMs(violations)
  const resumption = Number.isFinite(resumesAtMs) && { resumesAt: toIsoTime(resumesAtMs / 1000) }
  const [, reason = 'blocked'] = STOP_REASONS.find(([type]) => violations.some((other) => other.type === type)) ?? []
  return { state: 'spent', reason, windows: listWindowNames(violations), ...resumption }
}

const formatPercent = (percent: number): string => `${Number(percent.toFixed(1))}%`

function describeViolation(violation: Violation, work: string): string {
  const { type, kind } = violation
  if (!('limit' in violation)) {
    if (type === 'fast-mode') return 'fast mode is paid from usage credits, and allowOverage is not set'
    if (type === 'backoff') return 'the last probe was rejected or paid'
    const cause = kind ? `${kind} is at its limit of 100%, and ` : ''
    return `${cause}${type === 'block' ? 'the API rejects requests' : 'requests are paid from overage, which is not allowed'}`
  }
  const [percent, limit] = [formatPercent(violation.percent), formatPercent(violation.limit)]
  if (type === 'spend') return `spend is at ${percent} of the seat's spend limit, and the limit is ${limit}`
  if (type === 'oversize') return `${work} alone could use ${percent} of ${kind}, and the limit is ${limit}`
  // Rounded up, so that it never shows as equal to the limit.
  const estimatedPercent = violation.estimatedPercent && Math.ceil(violation.estimatedPercent * 10) / 10
  const estimate = estimatedPercent ? ` (an estimated ${formatPercent(estimatedPercent)} with ${work})` : ''
  if (type === 'run-limit') return `it has used about ${percent} of ${kind}${estimate}, and its limit is ${limit}`
  return `${kind} is at ${percent}${estimate}, and the ${type === 'pace' ? 'pace limit is now' : 'limit is'} ${limit}`
}

/** Returns the causes as one clause, with the first violation of each window. `work` names what was evaluated. */
export function describeCauses(violations: readonly Violation[], work = 'the next request'): string {
  const distinct = violations.filter(
    (violation, index) => index === violations.findIndex(({ kind }) => kind === violation.kind),
  )
  return distinct.map((violation) => describeViolation(violation, work)).join('; ')
}

export function describeViolations(violations: readonly Violation[], formatTime: TimeFormatter, work?: string): string {
  const runLimits = violations.filter(({ type }) => type === 'run-limit')
  if (runLimits.length > 0) return `This run's limit was reached: ${describeCauses(runLimits, work)}.`
  const resumesAtMs = getResumeTimeMs(violations)
  const until = Number.isFinite(resumesAtMs) ? ` until ${formatTime(resumesAtMs)}` : ''
  return `The plan budget is spent${until}: ${describeCauses(violations, work)}.`
}
