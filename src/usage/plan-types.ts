import type { BaseUsage, BucketName, UsageEvent, UsageWindow } from './types.js'

export type UnknownPlanReason = 'no-response-yet' | 'no-limit-headers' | 'cli-not-observable'

export type PlanState =
  | { state: 'unknown'; reason: UnknownPlanReason }
  /** `overage`: requests are being served from paid overage. */
  | { state: 'ok' | 'warning' | 'overage' }
  /** `model-blocked`: only per-model windows are exhausted, so other models still run. `resumesAt` is ISO 8601. */
  | { state: 'model-blocked' | 'blocked'; windows: BucketName[]; resumesAt: string }
  /** The last request was refused for a billing reason, which may concern one model only. `reason` is the server's. */
  | { state: 'refused'; reason: string }

/** The spend on paid overage. Amounts are in minor units, such as cents. There is no `limit` if it is unlimited. */
export type OverageSpend = { percentUsed?: number; used?: number; limit?: number; currency?: string }

export type ObservedWindow = UsageWindow & {
  /** When the reading arrived, in ISO 8601. Never a change by itself. */
  observedAt: string
}

/** What belongs to a login, whichever conversation asks. */
export type PlanUsage = Pick<BaseUsage<ObservedWindow>, 'rateLimits'> & { plan: PlanState; overage?: OverageSpend }

export type SessionUsage = BaseUsage<ObservedWindow> & PlanUsage

export type UsagePart = 'rateLimits' | 'context' | 'cost' | 'plan'

/** Advisory: a listener cannot block, delay or end a run. A window is absent from its reset to the next response. */
export type UsageChange = UsageEvent<SessionUsage, UsagePart>
