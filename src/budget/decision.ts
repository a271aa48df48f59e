// Decides what happens to one request, given an account's record. Pure.
import { listLiveLeases, listPredictedCosts } from '../account/lease.js'
import type { AccountRecord, Lease } from '../account/record.js'
import { EMPTY_LEDGER } from '../estimate/ledger.js'
import type { RunUsage } from '../estimate/run-usage.js'
import {
  type EvaluatedRequest,
  evaluateBudget,
  listAbsentWindows,
  listLimitedModelWindows,
  listViolations,
} from '../limits/evaluate.js'
import type { Limits } from '../limits/parse-budget.js'
import { evaluateRunLimits, type Finding } from '../limits/percent-limits.js'
import { createUsageView, type UsageView } from '../limits/view.js'
import type { Violation } from '../limits/violations.js'
import { mergeObservations, rankReadings } from '../usage/concurrent.js'
import type { Observation } from '../usage/observations.js'
import type { BucketName } from '../usage/types.js'
import { areViolationsStale, couldBeBilled, findProbeNeed, type ProbeNeed, type ProbeReason } from './probe.js'
import type { Coverage } from './response-coverage.js'

export type Decision =
  /** `isForeign`: the plan does not pay, so nothing is reserved. */
  | { type: 'admit'; probe?: ProbeReason; isForeign?: boolean }
  /** Only other requests are in the way. Decide again at the next change, or at `untilMs`. */
  | { type: 'queue'; untilMs: number }
  | { type: 'refresh'; maxAgeMs: number }
  | { type: 'refuse'; violations: Violation[] }
  | { type: 'unknown'; reason: string }

/** What the decision needs to know about the run that makes the request. */
export type RunContext = {
  id: string
  limits: Limits
  usage: RunUsage
  ownObservations: readonly Observation[]
  /** The lease of the request itself. */
  leaseId?: string
  storeFailure?: string
  coverage: Coverage
  canRefresh: boolean
  /** Whether the run is wrapping up, so that the room that others hold for that does not keep it out. */
  isFinishing: boolean
  /** Whether the response to this request can be expected to report the per-model window `kind`. */
  willReportWindow(kind: BucketName): boolean
}

const STALE_PROBE_INTERVAL_MS = 600_000
const RECENT_REFRESH_MS = 10_000
const MODEL_WINDOW_REFRESH_MS = 300_000
const MODEL_WINDOW_MAX_AGE_MS = 900_000
/** The usage endpoint allows about 30 calls an hour. */
const UNCERTAIN_REFRESH_MS = 120_000

const getLatestReadableTimeMs = (findings: readonly Finding[]): number =>
  Math.max(0, ...findings.map(({ readableAtMs = 0 }) => readableAtMs))

function evaluateRequest(
  view: UsageView,
  run: RunContext,
  request: EvaluatedRequest,
  others: readonly Lease[],
): Finding[] {
  const ownReservations = listPredictedCosts(others.filter(({ runId }) => runId === run.id))
  return [
    ...evaluateRunLimits(view, run.limits, run.usage, { ...request, reservations: ownReservations }),
    ...evaluateBudget(view, run.limits, { ...request, reservations: listPredictedCosts(others) }),
  ]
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
  const { nowMs } = view
  const isStale = areViolationsStale(violations, nowMs)
  if (run.canRefresh && isStale) return { type: 'refresh', maxAgeMs: RECENT_REFRESH_MS }
  // A refresh costs nothing, so it can settle a doubt for which a probe is too risky.
  if (run.canRefresh && violations.every(({ readableAtMs }) => readableAtMs !== undefined)) {
    const untilMs = getLatestReadableTimeMs(violations)
    return untilMs > nowMs ? { type: 'queue', untilMs } : { type: 'refresh', maxAgeMs: nowMs - untilMs }
  }
  const canProbe = run.limits.whenUnknown === 'run' || (!run.storeFailure && run.coverage === 'plan')
  if (isStale && canProbe && (run.limits.allowOverage || !couldBeBilled(view, violations))) {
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
  const ownView = createUsageView(observations, EMPTY_LEDGER, view.nowMs)
  return listViolations(evaluateBudget(ownView, run.limits, request)).filter(
    (violation) => violation.type !== 'oversize' && !('estimatedPercent' in violation),
  )
}

export function decideAdmission(
  record: AccountRecord,
  view: UsageView,
  run: RunContext,
  request: EvaluatedRequest & { otherPayer?: string },
): Decision {
  const [{ limits, coverage }, { nowMs }] = [run, view]
  if (coverage === 'foreign') {
    if (limits.whenUnknown === 'run') return { type: 'admit', isForeign: true }
    const cause = request.otherPayer
      ? `${request.otherPayer} pays for this run, so it has no plan usage`
      : `the responses of ${request.model} carry no plan usage`
    return { type: 'unknown', reason: `${cause}, and whenUnknown is not 'run'` }
  }
  const leases = listLiveLeases(record, nowMs).filter(
    ({ type }) => type !== 'intent' && type !== 'refresh' && !(type === 'finish' && run.isFinishing),
  )
  const position = leases.findIndex(({ id }) => id === run.leaseId)
  const ahead = position === -1 ? leases : leases.slice(0, position)
  // Tickets ahead of this request count like reservations, which keeps the queue in order. A wrap-up goes first.
  const others = leases.filter(
    (lease) => lease.id !== run.leaseId && (lease.type !== 'ticket' || (ahead.includes(lease) && !run.isFinishing)),
  )

  const findings = evaluateRequest(view, run, request, [])
  const violations = listViolations(findings)
  if (violations.length > 0) return decideViolated(violations, record, view, run, others)

  const absentWindows = [...new Set(listAbsentWindows(view, limits))]
  const absence =
    absentWindows.length > 0
      ? `the budget limits ${absentWindows.join(' and ')}, which this plan does not have`
      : undefined
  const lacksUsage = coverage === 'none' || (coverage === 'lapsed' && view.snapshot.windows.length === 0)
  const reason =
    run.storeFailure ?? (lacksUsage ? "responses carry no plan usage, and whenUnknown is not 'run'" : absence)
  if (reason && limits.whenUnknown === 'stop') return { type: 'unknown', reason }
  if (lacksUsage) return { type: 'admit' }
  const modelWindowCheck = checkModelWindows(view, run, request.model)
  if (modelWindowCheck && 'type' in modelWindowCheck) return modelWindowCheck

  // A request that may not fit goes alone, so that its reading tells. Later ones cannot keep it out for good.
  const isUncertain = findings.length > 0
  const isContended = isUncertain
    ? others.some((lease) => ahead.includes(lease))
    : others.length > 0 && evaluateRequest(view, run, request, others).length > 0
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
  const readableAtMs = getLatestReadableTimeMs(findings)
  if (readableAtMs > nowMs) return { type: 'queue', untilMs: readableAtMs }
  if (isUncertain && run.canRefresh) return { type: 'refresh', maxAgeMs: UNCERTAIN_REFRESH_MS }
  return need ? decideProbe(others, need.reason) : { type: 'admit' }
}
