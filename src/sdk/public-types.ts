import type { UUID } from 'node:crypto'
import type { ObservedWindow, SessionUsage, UsageChange } from '../usage/plan-types.js'
import type { BucketName } from '../usage/types.js'

/**
 * Every live window: `utilization` is a fraction that can pass 1, `resetsAt` is epoch seconds.
 * A window is absent between its reset and the next response.
 */
export type RateLimitBuckets = Partial<Record<BucketName, { utilization: number; resetsAt: number }>>

/** What this package adds to the SDK's `rate_limit_info`. */
export type RateLimitInfoAdditions = {
  /** The fraction used of the window named by `rateLimitType`, at every status. */
  utilization?: number
  buckets?: RateLimitBuckets
}

/** The SDK's messages, with those additions on its `rate_limit_event`. */
export type WithBuckets<Message> = Message extends { type: 'rate_limit_event' }
  ? Message & { rate_limit_info: RateLimitInfoAdditions }
  : Message

/** Sent once per API response, and when a window expires or a refresh changes one. */
export type SDKRateLimitsSnapshotMessage = {
  type: 'rate_limits_snapshot'
  /**
   * Every live window: a percentage with at most two decimals, and epoch seconds.
   * A window is absent between its reset and the next response.
   */
  rate_limits: Partial<Record<BucketName, { used_percentage: number; resets_at: number }>>
} & { uuid: UUID; session_id: string }

export type RateLimitsOptions = {
  /** `false` sends no `rate_limits_snapshot` messages. */
  snapshots?: boolean
  /**
   * `true` refreshes the per-model windows as the first turn starts, then at most every five minutes, never while idle.
   * A refresh blocks the CLI's input, interrupts included, until the usage endpoint responds.
   */
  modelWindows?: boolean
}

export type RefreshResult =
  | { refreshed: true }
  /** No later call will succeed: this SDK has no `get_usage`, this login cannot use it, or the query is over. */
  | { refreshed: false; reason: 'unsupported' | 'unavailable' | 'closed' }
  /** The endpoint failed, the CLI repeated a cached response, or either happened recently. `retryAt` is ISO 8601. */
  | { refreshed: false; reason: 'failed' | 'cached' | 'backing-off'; retryAt: string }

/** The window that reached `threshold`. */
export type ThresholdCrossing = ObservedWindow & { threshold: number }

export type SessionUsageSource = {
  /** Usage now, with no I/O. A window is absent between its reset and the next response. */
  current(): SessionUsage
  /**
   * Calls `listener` once per turn that changed something, and at once for a reset or a change between turns.
   * Advisory: a listener cannot block, delay or end a run, and what it throws becomes a process warning.
   * Returns a function that unsubscribes.
   */
  onChange(listener: (change: UsageChange) => unknown): () => void
  /**
   * Calls `listener` once per window at or above `percent`, without waiting for the turn to end. It re-arms when
   * that window expires or falls below. Advisory, like `onChange`. Returns a function that unsubscribes.
   */
  onThreshold(percent: number, listener: (crossing: ThresholdCrossing) => unknown): () => void
  /** Asks the usage endpoint. It costs no tokens, works before the first turn and never rejects. */
  refresh(): Promise<RefreshResult>
}
