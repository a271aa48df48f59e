// The usage of a login is a set of observations. Accounts store them, so the field names are part of their format.
import type { OverageSpend } from './plan-types.js'
import { getWindowId, toWholePercent } from './reading.js'
import type { Report, ResponseStatus, Timing } from './report.js'
import type { BucketName } from './types.js'

/** When the server produced an observation: a sequence number in a session, epoch milliseconds in an account. */
export type Span = { from: number; to: number }

/** `resetsAt`, `refillsAt` and `endsAt` are epoch seconds. An ended observation still supersedes older ones. */
export type Content = { endsAt?: number } & (
  | { topic: 'window'; kind: BucketName; utilization: number; resetsAt: number }
  /** `block`: a request was rejected. `full`: a refresh read 100%. Each ends when its window reads below `percent`. */
  | { topic: 'block' | 'full'; kind: BucketName; percent: number; model?: string }
  | { topic: 'served'; outcome: Exclude<ResponseStatus['outcome'], 'rejected'>; kind?: BucketName; percent: number }
  /** With `endsAt`, a block that names no window. */
  | { topic: 'refusal'; reason?: string }
  | { topic: 'allowance'; isAvailable: boolean }
  | { topic: 'refill'; refillsAt: number }
  /** A response gives the percentage alone, and must not supersede the amounts from a refresh. */
  | { topic: 'spend'; kind?: 'percent'; spend: OverageSpend }
  /** The rest are recorded by accounts only: see scope.ts. */
  | { topic: 'billing'; kind: string; isPaid: boolean; window?: BucketName }
  | { topic: 'backoff'; kind: string; failureCount: number }
  | { topic: 'refresh' }
)
export type Observation = Content & Span & { observedAtMs: number }

type Topic = Observation['topic']
export type TopicObservation<Name extends Topic, Each = Observation> = Each extends { topic: infer Own }
  ? Name extends Own
    ? Each
    : never
  : never

const LATE_RESET_SECONDS = 60
/** Other products' quotas, which the usage endpoint lists beside the plan's windows. */
const FOREIGN_QUOTA = /^seven_day_(oauth_apps|cowork|omelette)(_|$)/

export function filterByTopic<Name extends Topic>(all: readonly Observation[], topic: Name): TopicObservation<Name>[] {
  return all.filter((observation): observation is TopicObservation<Name> => observation.topic === topic)
}

/** Whether `later` was certainly produced after `earlier`. */
export function isAfter(later: Span, earlier: Span): boolean {
  return later.from >= earlier.to && later.to > earlier.from
}

export function getSubject(content: Content): string {
  return content.topic !== 'served' && 'kind' in content ? `${content.topic} ${content.kind}` : content.topic
}

/** Keeps the latest observations on each subject. */
export function keepLatest(observations: readonly Observation[]): Observation[] {
  return observations.filter(
    (observation) =>
      !observations.some((other) => getSubject(other) === getSubject(observation) && isAfter(other, observation)),
  )
}

function listStatusContents({ outcome, claims, reason }: ResponseStatus, { readings }: Report): Content[] {
  const causes = claims.map(({ kind, resetsAtSeconds }) => {
    const utilization = readings.find((reading) => reading.kind === kind)?.utilization ?? 1
    // The usage endpoint can stop at 100 where a header read more.
    return { kind, endsAt: resetsAtSeconds, percent: Math.min(100, toWholePercent(utilization)) }
  })
  if (outcome === 'allowed') return [{ topic: 'served', outcome, percent: 0 }]
  if (outcome !== 'rejected') return causes.map((cause) => ({ topic: 'served', outcome, ...cause }))

  const blocks = causes.flatMap(({ kind, ...cause }): Content[] =>
    kind && cause.endsAt ? [{ topic: 'block', kind, ...cause }] : [],
  )
  if (blocks.length > 0) return [...blocks, { topic: 'refusal' }]
  return [reason ? { topic: 'refusal', reason } : { topic: 'refusal', endsAt: causes[0]?.endsAt }]
}

/** Converts `report`. `known` is needed because a refresh never moves the end of a 429's block later. */
export function listContents(report: Report, known: readonly Observation[], nowMs: number): Content[] {
  const { readings, status, allowance, spend, refresh } = report
  const contents: Content[] = status ? listStatusContents(status, report) : []
  for (const { kind, utilization, resetsAt } of readings) {
    const isFull = refresh && utilization >= 1 && !FOREIGN_QUOTA.test(kind)
    const blockEnds = filterByTopic(isFull && !allowance?.isAvailable ? known : [], 'block')
      .filter((block) => getWindowId(block.kind) === getWindowId(kind))
      .flatMap(({ endsAt = 0 }) => (endsAt + LATE_RESET_SECONDS > nowMs / 1000 ? endsAt : []))
    const endsAt = Math.min(resetsAt, ...blockEnds.map((seconds) => (seconds * 1000 > nowMs ? seconds : 0)))
    contents.push({ topic: 'window', kind, utilization, resetsAt, endsAt })
    if (isFull) contents.push({ topic: 'full', kind, percent: 100, endsAt })
  }
  if (allowance) contents.push({ topic: 'allowance', isAvailable: allowance.isAvailable })
  if (allowance?.refillsAtSeconds) contents.push({ topic: 'refill', refillsAt: allowance.refillsAtSeconds })
  if (spend) contents.push({ topic: 'spend', ...(!refresh && { kind: 'percent' }), spend })
  for (const kind of refresh?.idleWindows ?? []) {
    contents.push({ topic: 'window', kind, utilization: 0, resetsAt: 0, endsAt: 0 })
  }
  return contents
}

export function toObservations(contents: Content[], { startedAtMs, arrivedAtMs }: Timing, span: Span): Observation[] {
  return contents.flatMap((content) => {
    const observation = { ...content, ...span, observedAtMs: arrivedAtMs }
    if (!content.endsAt || content.endsAt * 1000 > arrivedAtMs) return observation
    // A reset that passed before the request is still valid: the server resets late, or our clock is ahead.
    if (content.endsAt * 1000 <= startedAtMs) return { ...observation, endsAt: arrivedAtMs / 1000 + LATE_RESET_SECONDS }
    return content.topic === 'window' ? [] : observation
  })
}
