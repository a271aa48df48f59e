// agent-sdk-rate-limits/account: everything that needs no SDK.

export type { Budget, BudgetState, BudgetWindow, Limit, StopReason } from '../limits/budget-types.js'
export type { ThresholdCrossing } from '../sdk/public-types.js'
export { type Pace, type PacedWindow, pace } from '../usage/pace.js'
export type { ObservedWindow, OverageSpend, PlanState } from '../usage/plan-types.js'
export type { BucketName, UsageWindow } from '../usage/types.js'
export { openAccount } from './open.js'
export type * from './public-types.js'
export { memoryStore } from './stores/memory.js'
