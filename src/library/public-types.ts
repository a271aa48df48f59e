import type * as sdk from '@anthropic-ai/claude-agent-sdk'
import type { Account, AccountWindow } from '../account/public-types.js'
import type { Budget, BudgetState } from '../limits/budget-types.js'
import type * as patch from '../sdk/public-types.js'
import type * as model from '../usage/plan-types.js'
import type { BucketName, UsageEvent } from '../usage/types.js'

export type RateLimitsOptions = patch.RateLimitsOptions & {
  /** The query reports its usage to it, and starts from its usage. */
  account?: Account
  /** Stops or pauses the run before the next request. */
  budget?: Budget
  /** The name under which the account adds up this query's usage. At most 200 characters. Default: the name of its working directory. */
  label?: string
}
export type Options = Omit<sdk.Options, 'rateLimits'> & { rateLimits?: RateLimitsOptions }

export type SessionUsage = Omit<model.SessionUsage, 'rateLimits'> & {
  rateLimits: AccountWindow[]
  /** Present on a query that has a budget. */
  budget?: BudgetState
  /** The points that this query has used in each window, estimated. */
  runUsage: Partial<Record<BucketName, number>>
}
export type UsageChange = UsageEvent<SessionUsage, model.UsagePart | 'budget'>

export type SessionUsageSource = Omit<patch.SessionUsageSource, 'current' | 'onChange'> & {
  /** Usage now, with no I/O. With an account, the windows and the plan are the account's. */
  current(): SessionUsage
  /** Once per turn that changed something, and at once for a reset, a change between turns or a move of the budget. */
  onChange(listener: (change: UsageChange) => unknown): () => void
  /** Replaces the budget of a query that has one. It ends a wait if it makes room. */
  setBudget(budget: Budget): void
}

/** The result of a turn that the budget cut short or kept from starting. The session can be resumed. */
export type SDKBudgetStopMessage = Omit<sdk.SDKResultError, 'subtype'> & {
  subtype: 'error_plan_budget'
  /** `summary` is the model's last text, if the turn was wrapped up. */
  budget_stop: BudgetState & { summary?: string }
}

type StockMessage = patch.WithBuckets<Exclude<sdk.SDKMessage, { type: 'rate_limits_snapshot' }>>
export type SDKRateLimitInfo = sdk.SDKRateLimitInfo & patch.RateLimitInfoAdditions
export type SDKRateLimitEvent = patch.WithBuckets<sdk.SDKRateLimitEvent>
export type SDKMessage = StockMessage | patch.SDKRateLimitsSnapshotMessage | SDKBudgetStopMessage

export interface Query<Message = SDKMessage>
  extends Omit<sdk.Query, keyof AsyncGenerator | 'sessionUsage'>,
    AsyncGenerator<Message, void> {
  /** Plan windows, context and cost, with events when they change. */
  readonly sessionUsage: SessionUsageSource
}

/** With these options, every message is of a type that the stock SDK declares. */
type PlainOptions = Options & { rateLimits: { snapshots: false; budget?: undefined } }

/** Looked up by name, because older releases lack some. */
type Exported<Name extends string> =
  typeof sdk extends Record<Name, infer Start extends (parameters: never) => unknown> ? Start : never
type StockParameters<Name extends string> = Omit<NonNullable<Parameters<Exported<Name>>[0]>, 'options'>
type Holder<Name extends string, Method extends string, Message> =
  Awaited<ReturnType<Exported<Name>>> extends infer Stock extends Record<Method, (...parameters: never[]) => unknown>
    ? Omit<Stock, Method> & Record<Method, (...parameters: Parameters<Stock[Method]>) => Query<Message>>
    : never

export type WarmQuery<Message = SDKMessage> = Holder<'startup', 'query', Message>
export type SpareProcess<Message = SDKMessage> = Holder<'prewarm', 'claim', Message>

export type EntryPoints = {
  query: {
    (parameters: StockParameters<'query'> & { options: PlainOptions }): Query<StockMessage>
    (parameters: StockParameters<'query'> & { options?: Options }): Query
  }
  startup: {
    (parameters: StockParameters<'startup'> & { options: PlainOptions }): Promise<WarmQuery<StockMessage>>
    (parameters?: StockParameters<'startup'> & { options?: Options }): Promise<WarmQuery>
  }
  prewarm: {
    (parameters: StockParameters<'prewarm'> & { options: PlainOptions }): Promise<SpareProcess<StockMessage>>
    (parameters?: StockParameters<'prewarm'> & { options?: Options }): Promise<SpareProcess>
  }
}
