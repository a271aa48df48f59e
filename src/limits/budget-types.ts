import type { BucketName } from '../usage/types.js'

/** The windows that a budget can name. */
export type BudgetWindow = 'five_hour' | 'seven_day' | `seven_day_${string}`

/** A number applies to five_hour and seven_day. */
export type Limit = number | Partial<Record<BudgetWindow, number>>

export type Budget = {
  /** The ceiling on the account's usage, in percent. Default 100. */
  maxPercent?: Limit
  /** The points by which the account may run ahead of even use of `maxPercent`. */
  maxAheadOfPace?: Limit
  /** The points that this query may use, across resets. Reaching it stops the run, also under `wait`. */
  maxRunPercent?: Limit
  /** Whether paid overage, fast mode included, may serve the run. Default false. */
  allowOverage?: boolean
  /** Default `stop`. */
  whenSpent?: 'stop' | 'wait'
  /** The total of a query's waits. Default 6 hours. A wait that would exceed it stops at once. */
  maxWaitMs?: number
  /** What to do if the usage that the budget limits cannot be known, as with an API key. Default `stop`. */
  whenUnknown?: 'stop' | 'run'
  /** Whether to tell a run that is heading for a stop to finish. Default false, and true in an interactive session. */
  wrapUp?: boolean
}

export type StopReason = 'limit' | 'pace' | 'run-limit' | 'blocked' | 'overage'

export type SpentState = {
  state: 'spent' | 'waiting'
  reason: StopReason
  windows: BucketName[]
  /** ISO 8601. Absent if waiting would not help, as when `maxRunPercent` is reached. */
  resumesAt?: string
}

export type BudgetState =
  SpentState | ({ state: 'ok' | 'unknown' } & { [Field in Exclude<keyof SpentState, 'state'>]?: undefined })
