// Converts the model to its public shapes, and defines what counts as a change.
import type { ObservedWindow, PlanState, PlanUsage, SessionUsage, UnknownPlanReason, UsagePart } from './plan-types.js'
import { hasMoved, isSameReset, toIsoTime, toWholePercent } from './reading.js'
import type { Restriction, UsageSnapshot, Window } from './snapshot.js'
import type { BucketName, UsageContext } from './types.js'

/** The usage that belongs to a conversation and not to its login. */
export type ConversationUsage = { tokens?: number; contextWindow?: number; costUsd?: number }

/** Immutable. */
export type UsageState = ConversationUsage & { snapshot: UsageSnapshot; unknownReason: UnknownPlanReason }

const STATES_BY_SEVERITY: Restriction['state'][] = ['blocked', 'refused', 'overage', 'model-blocked', 'warning']

export function listWindowNames(items: readonly { kind?: BucketName }[]): BucketName[] {
  return [...new Set(items.flatMap(({ kind }) => kind ?? []))].sort()
}

function toPlanState({ snapshot: { restrictions, hasHadWindow }, unknownReason }: UsageState): PlanState {
  const state = STATES_BY_SEVERITY.find((name) => restrictions.some((restriction) => restriction.state === name))
  if (state === undefined) return hasHadWindow ? { state: 'ok' } : { state: 'unknown', reason: unknownReason }
  if (state === 'overage' || state === 'warning') return { state }
  const matching = restrictions.filter((restriction) => restriction.state === state)
  const causes = matching.map(({ cause }) => cause)
  if (state === 'refused') return { state, reason: String(causes.map(({ reason }) => reason).sort()[0]) }
  const resumesAt = toIsoTime(Math.max(...matching.map(({ endsAtSeconds }) => endsAtSeconds)))
  return { state, windows: listWindowNames(causes), resumesAt }
}

/** Compares two plan or budget states, ignoring jitter in `resumesAt`. */
export function isSameState(first: { state: string; resumesAt?: string }, second: typeof first): boolean {
  const serialize = (state: typeof first): string => JSON.stringify({ ...state, resumesAt: undefined })
  const toSeconds = ({ resumesAt }: typeof first): number => (resumesAt ? Date.parse(resumesAt) / 1000 : 0)
  return serialize(first) === serialize(second) && isSameReset(toSeconds(first), toSeconds(second))
}

export function haveWindowsMoved(
  before: readonly Window[],
  after: readonly Window[],
  toPercent = toWholePercent,
): boolean {
  return before.length !== after.length || after.some((window) => hasMoved(window, before, toPercent))
}

export function listChangedParts(before: UsageState, after: UsageState): UsagePart[] {
  const parts: UsagePart[] = []
  if (haveWindowsMoved(before.snapshot.windows, after.snapshot.windows)) parts.push('rateLimits')
  if (before.tokens !== after.tokens || before.contextWindow !== after.contextWindow) parts.push('context')
  if (before.costUsd !== after.costUsd) parts.push('cost')
  const isSameSpend = JSON.stringify(before.snapshot.spend) === JSON.stringify(after.snapshot.spend)
  if (!isSameSpend || !isSameState(toPlanState(before), toPlanState(after))) parts.push('plan')
  return parts
}

export function toObservedWindow({ kind, utilization, resetsAt, observedAtMs }: Window): ObservedWindow {
  const observedAt = toIsoTime(observedAtMs / 1000)
  return { kind, percentUsed: toWholePercent(utilization), resetsAt: toIsoTime(resetsAt), observedAt }
}

function toContext({ tokens, contextWindow }: UsageState): UsageContext {
  return {
    ...(tokens !== undefined && { tokens }),
    ...(contextWindow !== undefined && { window: contextWindow }),
    ...(tokens !== undefined && contextWindow && { percent: toWholePercent(tokens / contextWindow) }),
  }
}

/** Returns a copy that the caller can keep or mutate. */
export function toPlanUsage(state: UsageState): PlanUsage {
  const { windows, spend } = state.snapshot
  return {
    rateLimits: windows.map(toObservedWindow),
    plan: toPlanState(state),
    ...(spend && { overage: { ...spend } }),
  }
}

export function toSessionUsage(state: UsageState): SessionUsage {
  const { rateLimits, ...plan } = toPlanUsage(state)
  const cost = state.costUsd !== undefined && { cost: { usd: state.costUsd } }
  return { rateLimits, context: toContext(state), ...cost, ...plan }
}
