// Evaluates a budget. Queries, `run`, `account.check`, `waitForBudget` and `usage --max` all call `evaluateBudget`.
import type { CountedCost } from '../estimate/filter.js'
import { CostPredictor } from '../estimate/predictor.js'
import { rankReadings } from '../usage/concurrent.js'
import { getModelFamily, isWindowOfModel } from '../usage/models.js'
import { filterByTopic, isAfter } from '../usage/observations.js'
import { getWindowId, isAccountWide } from '../usage/reading.js'
import { getRequestKind, listBackoffs, type RequestScope } from '../usage/scope.js'
import { getEndSeconds } from '../usage/snapshot.js'
import type { BucketName } from '../usage/types.js'
import type { Limits } from './parse-budget.js'
import { type CostedRequest, evaluateWindows, type Finding, isLimitOfModel } from './percent-limits.js'
import type { UsageView } from './view.js'
import type { Violation } from './violations.js'

export type EvaluatedRequest = RequestScope & CostedRequest

/** Returns the model that the account has used most recently, which an unknown request is assumed to use. */
export const getUsualModel = ({ ledger }: Pick<UsageView, 'ledger'>): string => ledger.costs.at(-1)?.model ?? 'sonnet'

function predictFirstRequest(view: UsageView): CountedCost {
  return new CostPredictor().predict({ model: getUsualModel(view) }, view.ledger.history, view.nowMs).cost
}

export const listViolations = (findings: readonly Finding[]): Violation[] =>
  findings.filter((finding) => finding.type !== 'uncertain')

/** Whether the login has a spend limit and no windows. Only a refresh can show that it has none. */
export function isSpendOnlySeat({ snapshot, observations }: UsageView): boolean {
  const hasAmounts = filterByTopic(observations, 'spend').some(({ kind }) => !kind)
  return !snapshot.hasHadWindow && snapshot.spend?.percentUsed !== undefined && hasAmounts
}

function evaluateSpend({ snapshot, observations }: UsageView, limits: Limits): Violation[] {
  const [percent, limit] = [snapshot.spend?.percentUsed ?? 0, limits.maxSpendPercent ?? 100]
  if (snapshot.hasHadWindow || !snapshot.spend || percent < limit) return []
  const observedAtMs = Math.max(...filterByTopic(observations, 'spend').map((spend) => spend.observedAtMs))
  return [{ type: 'spend', percent, limit, observedAtMs, resumesAtMs: Number.POSITIVE_INFINITY }]
}

function evaluateRestrictions(view: UsageView, limits: Limits, { model }: RequestScope): Violation[] {
  const allowances = filterByTopic(view.observations, 'allowance')
  return view.snapshot.restrictions.flatMap(({ state, cause, endsAtSeconds }): Violation[] => {
    const { kind, observedAtMs } = cause
    const isInScope =
      !kind ||
      isAccountWide(kind) ||
      (model
        ? isWindowOfModel(kind, model) || cause.model === getModelFamily(model)
        : limits.maxPercent.has(getWindowId(kind)))
    if (!isInScope || state === 'warning' || state === 'refused') return []
    const violation = { kind, observedAtMs, resumesAtMs: endsAtSeconds * 1000 }
    if (state === 'overage') {
      // Without a full window as its cause, overage applies to one kind of request: see evaluateBilling.
      const hasCause = cause.topic !== 'served' || (kind !== undefined && cause.percent >= 100)
      return hasCause && !limits.allowOverage ? [{ type: 'overage', ...violation }] : []
    }
    const hasCredits = allowances.some((allowance) => allowance.isAvailable && isAfter(allowance, cause))
    return hasCredits && limits.allowOverage ? [] : [{ type: 'block', ...violation }]
  })
}

/** A paid response restricts requests of its kind until it expires, or a later reading or refresh shows room. */
function evaluateBilling(view: UsageView, limits: Limits, request: RequestScope): Violation[] {
  const { observations, nowMs } = view
  // On such a seat every request is billed, and a numeric maxPercent says how much may be.
  if (limits.allowOverage || (limits.maxSpendPercent !== undefined && isSpendOnlySeat(view))) return []
  return filterByTopic(observations, 'billing').flatMap((billing): Violation[] => {
    const resumesAtMs = getEndSeconds(billing) * 1000
    if (!billing.isPaid || billing.kind !== getRequestKind(request) || resumesAtMs <= nowMs) return []
    const [reading] = billing.window ? rankReadings(observations, billing.window, nowMs / 1000) : []
    const hasRoom = billing.window
      ? reading && isAfter(reading, billing) && reading.utilization < 1
      : filterByTopic(observations, 'refresh').some((refresh) => isAfter(refresh, billing))
    return hasRoom ? [] : [{ type: 'overage', kind: billing.window, observedAtMs: billing.observedAtMs, resumesAtMs }]
  })
}

/** Returns every reason why `request` may not begin, or may begin only alone. */
export function evaluateBudget(view: UsageView, limits: Limits, request: EvaluatedRequest): Finding[] {
  if (request.isFast && !limits.allowOverage) {
    return [{ type: 'fast-mode', observedAtMs: view.nowMs, resumesAtMs: Number.POSITIVE_INFINITY }]
  }
  return [
    ...evaluateWindows(view, limits, request),
    ...evaluateSpend(view, limits),
    ...evaluateRestrictions(view, limits, request),
    ...evaluateBilling(view, limits, request),
    ...listBackoffs(view.observations, request).flatMap((backoff): Violation[] => {
      const resumesAtMs = getEndSeconds(backoff) * 1000
      return resumesAtMs > view.nowMs ? [{ type: 'backoff', observedAtMs: backoff.observedAtMs, resumesAtMs }] : []
    }),
  ]
}

/** Returns every reason why an ordinary first request of a session may not begin. */
export function evaluateFirstRequest(view: UsageView, limits: Limits): Violation[] {
  return listViolations(evaluateBudget(view, limits, { cost: predictFirstRequest(view) }))
}

/** Returns the account-wide windows that `limits` names if the plan is known to have none of them. */
export function listAbsentWindows({ observations, snapshot }: UsageView, limits: Limits): BucketName[] {
  const observed = new Set(filterByTopic(observations, 'window').map(({ kind }) => kind))
  return [limits.maxPercent, limits.maxAheadOfPace, limits.maxRunPercent].flatMap((windowLimits) => {
    const named = [...windowLimits.keys()].filter(isAccountWide)
    return snapshot.hasHadWindow && !named.some((kind) => observed.has(kind)) ? named : []
  })
}

/** Returns the per-model windows that `limits` names and that apply to `model`. */
export function listLimitedModelWindows(limits: Limits, model: string | undefined): BucketName[] {
  const named = [limits.maxPercent, limits.maxAheadOfPace, limits.maxRunPercent].flatMap((map) => [...map.keys()])
  return [...new Set(named)].filter((kind) => !isAccountWide(kind) && isLimitOfModel(kind, model))
}

/** Returns every window that `limits` names and that makes the budget unenforceable because it was never read. */
export function listUnobservedWindows(view: UsageView, limits: Limits, model?: string): BucketName[] {
  const isUnobserved = (kind: BucketName): boolean =>
    view.snapshot.hasHadWindow && rankReadings(view.observations, kind, 0).length === 0
  return [...new Set(listAbsentWindows(view, limits)), ...listLimitedModelWindows(limits, model).filter(isUnobserved)]
}

export function isUsageKnown(view: UsageView, limits: Limits, model?: string): boolean {
  return (
    (view.snapshot.hasHadWindow || isSpendOnlySeat(view)) && listUnobservedWindows(view, limits, model).length === 0
  )
}
