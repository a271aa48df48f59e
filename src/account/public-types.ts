import type { Budget, BudgetState, StopReason } from '../limits/budget-types.js'
import type { ThresholdCrossing } from '../sdk/public-types.js'
import type { ObservedWindow, PlanUsage } from '../usage/plan-types.js'
import type { BucketName } from '../usage/types.js'

export type AccountWindow = ObservedWindow & {
  /** When the account saw this window drop before its reset, in ISO 8601. `pace` counts from then. */
  earlyResetAt?: string
}

export type AccountUsage = Omit<PlanUsage, 'rateLimits'> & { rateLimits: AccountWindow[] }

export type AccountChange = AccountUsage & {
  /** The usage before this change. Absent if none was known. */
  previous?: AccountUsage
  changed: ('rateLimits' | 'plan')[]
  cause: 'response' | 'reset' | 'refresh'
}

/** Estimated points per live window. `unattributed` is what no run on the account explains. */
export type UsageByLabel = Partial<Record<BucketName, { labels: Record<string, number>; unattributed: number }>>

/** A query, a `run` command or an enabled session that made a request or was refused one. Times are ISO 8601. */
export type Run = {
  id: string
  label: string
  /** `lost`: its process died. */
  state: 'running' | 'waiting' | 'finished' | 'stopped' | 'lost'
  /** Why it is waiting or was stopped. `unknown`: the budget could not be enforced. */
  reason?: StopReason | 'unknown'
  resumesAt?: string
  startedAt: string
  endedAt?: string
  waitedMs: number
  /** Estimated, per window. */
  points: Partial<Record<BucketName, number>>
  models: string[]
  sessionIds: string[]
}

/** One login's usage, shared by every query and process that opens the same name. */
export type Account = AsyncDisposable & {
  readonly name: string
  /** Returns the usage now, with no I/O. */
  current(): AccountUsage
  /** Advisory: what a listener throws becomes a process warning. Returns a function that unsubscribes. */
  onChange(listener: (change: AccountChange) => unknown): () => void
  /** Once per window at or above `percent`, until it resets or falls below. Returns a function that unsubscribes. */
  onThreshold(percent: number, listener: (crossing: ThresholdCrossing) => unknown): () => void
  /** Evaluates `budget` now, with no I/O. `maxRunPercent` applies only to a run, and is ignored here. */
  check(budget: Budget): BudgetState
  /** Resolves once there is room, or with `spent` if that would take more than `maxWaitMs`. Rejects only on abort. */
  waitForBudget(budget: Budget, options?: { signal?: AbortSignal }): Promise<BudgetState>
  /** Returns the estimated points that each label has used, largest first. */
  getUsageByLabel(): UsageByLabel
  /** @throws If the saved budget cannot be read. */
  getSavedBudget(): Budget | undefined
  /** Saves the budget for every run on the account, also those under way. `undefined` removes it. */
  saveBudget(budget: Budget | undefined): Promise<void>
  /** Returns the live runs and the last 1,000 ended ones of 30 days, newest first. */
  listRuns(): Promise<Run[]>
  /** Deletes the usage, for everyone who has the account open. The saved budget and the runs stay. */
  forget(): Promise<void>
  /** Stores pending changes and stops listening. Queries that are running keep their budgets. */
  close(): Promise<void>
}

/** Stores one text per name, and an account has four names. It need not parse the text. */
export type AccountStore = {
  read(name: string): Promise<string | undefined>
  /**
   * Replaces the text atomically and notifies watchers. `change` can be called again.
   * If it throws, nothing is written and the promise rejects with that error.
   */
  update(name: string, change: (text: string | undefined) => string): Promise<void>
  /** Calls `onChange` whenever the text may have changed. Must not keep the process alive. Returns a stop function. */
  watch(name: string, onChange: () => void, onError: (error: unknown) => void): Promise<() => void>
  /** Set if a notification can be lost without an error, so that the text is also read at this interval. */
  catchUpIntervalMs?: number
  /** Returns epoch milliseconds on one clock, for a store whose users' clocks can differ. */
  now?(): Promise<number>
  /** Called as a query starts, so that the store can load what an update needs. */
  prepare?(): void
}

export type AccountOptions = {
  /** Default: a file in the user's state directory. */
  store?: AccountStore
}
