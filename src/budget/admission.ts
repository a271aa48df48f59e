import type { TokenCounts } from '../estimate/cost.js'
import type { RequestShape } from '../estimate/predictor.js'
import type { BudgetState } from '../limits/budget-types.js'
import type { Violation } from '../limits/violations.js'
import type { Report, Timing } from '../usage/report.js'
import type { RequestScope } from '../usage/scope.js'

export type AdmissionRequest = RequestScope &
  RequestShape & {
    /** Set if something other than the plan's login pays for the request, such as an API key. */
    otherPayer?: string
    /** With `otherPayer`: a hash of where the request goes. */
    endpoint?: string
  }

/** A response's own token counts, and the model that gave it. */
export type Settlement = { tokens: TokenCounts; model?: string }

/** Permission to send one request. End it with `settle` or `release`. */
export type Admission = {
  type: 'admitted'
  request: AdmissionRequest
  /** Whether other requests on the account are queued until this one's usage arrives. */
  isProbe: boolean
  /** Records the usage in the response. */
  report(report: Report, timing: Timing, respondingModel?: string): void
  /** Records that the response was served and has delivered all the usage that it has, if any. */
  completeReport(): void
  /** Records that the response has ended. Without `settlement` the prediction counts. A later call corrects the cost. */
  settle(settlement?: Settlement): void
  /** Records that the request was not served. Does nothing after `settle`. */
  release(): void
}

/** `isWaitAborted`: the caller ended a wait, and so knows why the request did not begin. */
export type Refusal = {
  type: 'refused'
  state: BudgetState
  message: string
  violations: readonly Violation[]
  isWaitAborted?: boolean
}

export function createUnknownRefusal(reason: string): Refusal {
  const message = `The plan budget cannot be enforced: ${reason}.`
  return { type: 'refused', state: { state: 'unknown' }, message, violations: [] }
}

/** What happened to a run, as plain data. `turn`: a prompt has started a turn of the main thread. */
export type RunEvent =
  | { type: 'admitted'; model?: string }
  | { type: 'paused' | 'stopped'; state: BudgetState; message: string }
  | { type: 'turn'; sessionId: string }
  | { type: 'resumed' | 'completed' }
