// The recording of a replay. The suite declares these types itself, and imports none from the code under test.
import type { Exchange } from '../mock/exchange.js'

export type RateLimitInfo = Record<string, unknown> & {
  buckets?: Record<string, { utilization: number; resetsAt: number }>
  unifiedWindows?: Record<string, { utilization: number; resetsAt: number }>
}

/** The parts of an SDK message that the checks read. */
export type Message = {
  type: string
  subtype?: string
  uuid?: string
  session_id?: string
  is_error?: boolean
  rate_limit_info?: RateLimitInfo
  rate_limits?: Record<string, { used_percentage: number; resets_at: number }>
  message?: { content?: string | { type: string; id?: string; text?: string; content?: unknown }[] }
}

export type Window = { kind: string; percentUsed: number; resetsAt: string }
export type StateRecord = { state: string; resumesAt?: string }
export type Usage = { rateLimits: Window[]; cost?: { usd: number }; plan?: StateRecord; budget?: StateRecord }
export type UsageChange = Usage & { cause?: string; previous?: Usage }
export type Alert = Window & { threshold: number }
export type RefreshResult = { refreshed: boolean; reason?: string }

/** What the consumer received during one step. */
export type StepRecord = {
  messages: Message[]
  changes: UsageChange[]
  modChanges: UsageChange[]
  requestRecords: object[]
  alerts: Alert[]
  /** Each callback, and whether the consumer already had the tool call that it was about. */
  callbacks: string[]
  current?: Usage
  refresh?: RefreshResult
  pulls: number
  /** Model requests of every kind since the step before. */
  requests: number
  endedAtMs: number
}

export type Recording = {
  steps: StepRecord[]
  exchanges: Exchange[]
  /** The epoch milliseconds that each relative time stood for. */
  instants: Record<string, number>
  home: string
  areOptionsIntact: boolean
  /** What the iterator threw. */
  thrown?: string
  /** Why the replay did not finish. */
  error?: string
}

/** Two replays on the stock SDK show which fields are nondeterministic. */
export type Replay = { recording: Recording; stock?: [Recording, Recording] }
