// Decides what happens to one request, given an account's record. Pure.
import { listLiveLeases } from '../account/lease.js'
import type { AccountRecord, Lease } from '../account/record.js'
import {
  createUsageView,
  type EvaluatedRequest,
  evaluateBudget,
  isLimitOfModel,
  listAbsentWindows,
  listLimitedModelWindows,
  type UsageView,
} from '../usage/budget.js'
import { type ModelCost, toExpectedPoints } from '../usage/calibration.js'
import { mergeObservations, rankReadings } from '../usage/concurrent.js'
import { estimateMarginPoints, estimateUnreportedPoints } from '../usage/estimate.js'
import { EMPTY_LEDGER, findMeter } from '../usage/ledger.js'
import type { Observation } from '../usage/observations.js'
import type { Limits } from '../usage/parse-budget.js'
import type { RunUsage } from '../usage/run-usage.js'
import type { BucketName } from '../usage/types.js'
import type { Violation } from '../usage/violations.js'
import { areViolationsStale, couldBeBilled, findProbeNeed, type ProbeNeed, type ProbeReason } from './probe.js'

export type Decision =
  | { type: 'admit'; probe?: ProbeReason }
  /** Only other requests are in the way. Decide again at the next change, or at `untilMs`. */
  | { type: 'queue'; untilMs: number }
  | { type: 'refresh'; maxAgeMs: number }
  | { type: 'refuse'; violations: Violation[] }
  | { type: 'unknown'; reason: string }

/** What the decision needs to know about the run that makes the request. */
export type RunContext = {
  limits: Limits
  ownObservations: readonly Observation[]
  runUsage: RunUsage
  /** The ids of this run's leases, and of the lease of the request itself. */
  leaseIds: { run: ReadonlySet<string>; request?: string }
  /** Why the run cannot know its usage, if it cannot. */
  unknownReason?: string
  /** Whether responses are known to have no usage, so that a probe is pointless. */
  lacksUsage: boolean
  canRefresh: boolean
  canProbeStaleReading: boolean
  /** Whether the response to this request can be expected to report the per-model window `kind`. */
  willReportWindow(kind: BucketName): boolean
}

const STALE_PROBE_INTERVAL_MS = 600_000
const RECENT_REFRESH_MS = 10_000
const MODEL_WINDOW_REFRESH_MS = 300_000
const MODEL_WINDOW_MAX_AGE_MS = 900_000
/** A run's limit keeps at most this fraction of itself as a margin. */
const RUN_MARGIN_FRACTION = 0.05

const listCosts = (leases: readonly Lease[]): ModelCost[] => leases.flatMap(({ cost }) => cost ?? [])

export function createRunView(
  record: AccountRecord,
  ownObservations: readonly Observation[],
  nowMs: number,
): UsageView {
  return createUsageView(mergeObservations(record.facts, ownObservations), record.ledger ?? EMPTY_LEDGER, nowMs)
}

function evaluateRunLimits(view: UsageView, run: RunContext, request: EvaluatedRequest): Violation[] {
  return [...run.limits.maxRunPercent].flatMap(([kind, limit]): Violation[] => {
    const meter = findMeter(view.ledger, kind)
    if (!isLimitOfModel(kind, request.model) || (!meter && limit > 0)) return []
    const violation = {
      type: 'run-limit',
      kind,
      limit,
      observedAtMs: view.nowMs,
      resumesAtMs: Number.POSITIVE_INFINITY,
    } as const
    const percent = meter ? run.runUsage.getPoints(meter) : 0
    if (!meter || percent >= limit) return [{ ...violation, percent }]
    const costs = [...(request.reservations ?? []), ...(request.cost ? [request.cost] : [])]
    const requestPoints = toExpectedPoints(meter.calibration, meter.kind, costs)
    const marginPoints = Math.min(estimateMarginPoints(view.ledger, meter), limit * RUN_MARGIN_FRACTION)
    const estimate = { percent: percent + requestPoints + marginPoints, requestPoints }
    return estimate.percent > limit ? [{ ...violation, percent, estimate }] : []
  })
}

/** Queues behind the probe of another request, or makes this request the probe. */
function decideProbe(others: readonly Lease[], reason: ProbeReason): Decision {
  const probe = others.find(({ type }) => type === 'probe')
  return probe ? { type: 'queue', untilMs: probe.expiresAtMs } : { type: 'admit', probe: reason }
}

function decideViolated(
  violations: Violation[],
  record: AccountRecord,
  view: UsageView,
  run: RunContext,
  others: readonly Lease[],
): Decision {
  const { nowMs, ledger } = view
  const isStale = run.canProbeStaleReading && areViolationsStale(violations, nowMs)
  const restsOnUnreportedCost = violations.every((violation) => {
    const meter = violation.type === 'limit' && violation.kind ? findMeter(ledger, violation.kind) : undefined
    return (
      meter &&
      'estimate' in violation &&
      violation.estimate &&
      violation.estimate.percent - estimateUnreportedPoints(meter) <= violation.limit - 1
    )
  })
  if (run.canRefresh && (isStale || restsOnUnreportedCost))
    return { type: 'refresh', maxAgeMs: isStale ? RECENT_REFRESH_MS : 0 }
  if (
    isStale &&
    !(run.unknownReason && run.limits.whenUnknown === 'stop') &&
    (run.limits.allowOverage || !couldBeBilled(view, violations))
  ) {
    const decision = decideProbe(others, 'stale')
    if (decision.type === 'queue' || Math.abs(nowMs - (record.probedAt ?? 0)) > STALE_PROBE_INTERVAL_MS) return decision
  }
  return { type: 'refuse', violations }
}

/** A limit on a per-model window needs a recent reading, from responses or from a refresh. */
function checkModelWindows(
  view: UsageView,
  run: RunContext,
  model: string | undefined,
): Decision | ProbeNeed | undefined {
  for (const kind of listLimitedModelWindows(run.limits, model)) {
    const [reading] = rankReadings(view.observations, kind, view.nowMs / 1000)
    const ageMs = view.nowMs - (reading?.observedAtMs ?? 0)
    if (ageMs < MODEL_WINDOW_REFRESH_MS) continue
    if (run.willReportWindow(kind)) {
      if (ageMs >= MODEL_WINDOW_MAX_AGE_MS) return { reason: 'initial', sinceMs: view.nowMs - MODEL_WINDOW_REFRESH_MS }
    } else if (run.canRefresh) return { type: 'refresh', maxAgeMs: MODEL_WINDOW_REFRESH_MS }
    else if (ageMs >= MODEL_WINDOW_MAX_AGE_MS && run.limits.whenUnknown === 'stop') {
      return { type: 'unknown', reason: `the budget limits ${kind}, which neither responses nor a refresh report` }
    }
  }
  return undefined
}

/** Returns the violations that the run saw itself and that only another run's response has lifted. */
function listLiftedViolations(view: UsageView, run: RunContext, request: EvaluatedRequest): Violation[] {
  const observations = mergeObservations(
    run.ownObservations,
    view.observations.filter((observation) =>
      view.observations.some(
        ({ topic, from, to }) => topic === 'refresh' && from === observation.from && to === observation.to,
      ),
    ),
  )
  const violations = evaluateBudget(createUsageView(observations, EMPTY_LEDGER, view.nowMs), run.limits, {
    ...request,
    cost: undefined,
  })
  return violations.filter((violation) => !('estimate' in violation && violation.estimate))
}

export function decideAdmission(
  record: AccountRecord,
  run: RunContext,
  request: EvaluatedRequest,
  nowMs: number,
): Decision {
  const { limits, leaseIds } = run
  const view = createRunView(record, run.ownObservations, nowMs)
  const leases = listLiveLeases(record, nowMs)
  const position = leases.findIndex(({ id }) => id === leaseIds.request)
  // Tickets ahead of this request count like reservations, which keeps the queue in order.
  const others = leases.filter(
    ({ type }, index) => index !== position && (type !== 'ticket' || position === -1 || index < position),
  )

  const violations = [...evaluateRunLimits(view, run, request), ...evaluateBudget(view, limits, request)]
  if (violations.length > 0) return decideViolated(violations, record, view, run, others)

  const absentWindows = [...new Set(listAbsentWindows(view, limits))]
  const absence =
    absentWindows.length > 0
      ? `the budget limits ${absentWindows.join(' and ')}, which this plan does not have`
      : undefined
  const reason = run.unknownReason ?? absence
  if (reason && limits.whenUnknown === 'stop') return { type: 'unknown', reason }
  if (run.lacksUsage) return { type: 'admit' }
  const modelWindowCheck = checkModelWindows(view, run, request.model)
  if (modelWindowCheck && 'type' in modelWindowCheck) return modelWindowCheck

  const ownLeases = others.filter(({ id }) => leaseIds.run.has(id))
  const isContended =
    others.length > 0 &&
    (evaluateBudget(view, limits, { ...request, reservations: listCosts(others) }).length > 0 ||
      evaluateRunLimits(view, run, { ...request, reservations: listCosts(ownLeases) }).length > 0)
  const queue: Decision = { type: 'queue', untilMs: Math.min(...others.map(({ expiresAtMs }) => expiresAtMs)) }
  // A request with a ticket has passed the checks below, and repeats them when its turn comes.
  if (isContended && position !== -1) return queue

  const lifted = listLiftedViolations(view, run, request)
  const need: ProbeNeed | undefined =
    lifted.length > 0
      ? { reason: 'recovery', sinceMs: nowMs - RECENT_REFRESH_MS }
      : (findProbeNeed(view, request) ?? modelWindowCheck)
  if (need && run.canRefresh) return { type: 'refresh', maxAgeMs: Math.min(nowMs - need.sinceMs, RECENT_REFRESH_MS) }
  // Only a run that waits may risk a second paid request because of another run's response.
  if (limits.whenSpent === 'stop' && lifted.some(({ type }) => type === 'overage'))
    return { type: 'refuse', violations: lifted }

  if (isContended) return queue
  return need ? decideProbe(others, need.reason) : { type: 'admit' }
}
