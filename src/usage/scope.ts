// Records which kind of request an outcome applies to, so that one model's response never lifts another's restriction.
import { getBackoffMs } from './backoff.js'
import { getModelFamily } from './models.js'
import {
  type Content,
  filterByTopic,
  isAfter,
  listContents,
  type Observation,
  type TopicObservation,
  toObservations,
} from './observations.js'
import { isAccountWide } from './reading.js'
import type { Report, Timing } from './report.js'

/** `model` is absent where it is not known, as in `account.check`. */
export type RequestScope = { model?: string; isFast?: boolean }

const ALL_REQUESTS = 'all'
const FIRST_PROBE_BACKOFF_MS = 60_000
const MAX_PROBE_BACKOFF_MS = 3_600_000
/** How long paid overage restricts its requests if the server gives no reset. */
const DEFAULT_OVERAGE_SECONDS = 3600

export function getRequestKind({ model, isFast }: RequestScope): string | undefined {
  return isFast ? 'fast' : model && `model:${getModelFamily(model)}`
}

/** Returns the probe back-offs for `request` that no later refresh or served request has cleared, expired ones too. */
export function listBackoffs(known: readonly Observation[], request: RequestScope): TopicObservation<'backoff'>[] {
  return filterByTopic(known, 'backoff').filter((backoff) => {
    const isForAll = backoff.kind === ALL_REQUESTS
    const isCleared = (other: Observation): boolean =>
      isAfter(other, backoff) &&
      (other.topic === 'refresh' ||
        (other.topic === 'billing' && !other.isPaid && (isForAll || other.kind === backoff.kind)))
    return (isForAll || backoff.kind === getRequestKind(request)) && !known.some(isCleared)
  })
}

/**
 * Converts a response to `request`, or a refresh, to observations for an account.
 * With `countsFailure`, a rejected or paid response doubles the delay before the next probe.
 */
export function toAccountObservations(
  report: Report,
  timing: Timing,
  known: readonly Observation[],
  request: RequestScope & { countsFailure?: boolean },
): Observation[] {
  const model = request.model && getModelFamily(request.model)
  const contents = listContents(report, known, timing.arrivedAtMs).map(
    (content): Content => (content.topic === 'block' && model ? { ...content, model } : content),
  )
  const [kind, outcome, nowSeconds] = [getRequestKind(request), report.status?.outcome, timing.arrivedAtMs / 1000]
  // A response can name a window that has room, such as when a model is sold by credits. That window is no cause.
  const causes = contents.flatMap((content) => ('percent' in content ? content : []))
  const cause = causes.find((content) => content.kind && content.percent >= 100)

  if (report.refresh) contents.push({ topic: 'refresh' })
  else if (kind && outcome === 'overage') {
    const endsAt = (cause ?? causes[0])?.endsAt ?? nowSeconds + DEFAULT_OVERAGE_SECONDS
    contents.push({ topic: 'billing', kind, isPaid: true, window: cause?.kind, endsAt })
  } else if (kind && outcome && outcome !== 'rejected') contents.push({ topic: 'billing', kind, isPaid: false })

  if (request.countsFailure && (outcome === 'overage' || (outcome === 'rejected' && cause))) {
    const failureCount = Math.max(0, ...listBackoffs(known, request).map((backoff) => backoff.failureCount))
    const delaySeconds = getBackoffMs(failureCount, FIRST_PROBE_BACKOFF_MS, MAX_PROBE_BACKOFF_MS) / 1000
    const scope = kind && !(cause && isAccountWide(cause.kind)) ? kind : ALL_REQUESTS
    contents.push({ topic: 'backoff', kind: scope, failureCount: failureCount + 1, endsAt: nowSeconds + delaySeconds })
  }
  return toObservations(contents, timing, { from: timing.startedAtMs, to: timing.arrivedAtMs })
}
