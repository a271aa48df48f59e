import type { OverageSpend } from './plan-types.js'
import type { Reading } from './reading.js'
import type { BucketName } from './types.js'

/** How the API treated one request. */
export type ResponseStatus = {
  outcome: 'allowed' | 'warning' | 'overage' | 'rejected'
  /** The windows that caused the outcome. A response can give a reset and name no window. */
  claims: { kind?: BucketName; resetsAtSeconds?: number }[]
  /** The server's billing reason for a rejection. */
  reason?: string
}

/** The usage in one response or one refresh. */
export type Report = {
  readings: Reading[]
  status?: ResponseStatus
  /** Whether paid overage would serve a request that a full window rejects and, if not, when it refills. */
  allowance?: { isAvailable: boolean; refillsAtSeconds?: number }
  spend?: OverageSpend
  refresh?: {
    /** The windows that are not running. */
    idleWindows: BucketName[]
    /** Equal in two refreshes only if the second is the CLI's cached copy of the first. */
    fingerprint?: string
  }
}

/** The server produced a report between these two times, in epoch milliseconds. */
export type Timing = { startedAtMs: number; arrivedAtMs: number }
