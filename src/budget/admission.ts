import type { BudgetState } from '../usage/budget-types.js'
import type { Report, Timing } from '../usage/report.js'
import type { RequestScope } from '../usage/scope.js'
import { describeViolations, toSpentState, type Violation } from '../usage/violations.js'

export type AdmissionRequest = RequestScope & {
  /** The size of the request's body, known or estimated. Without it no cost is predicted. */
  sizeBytes?: number
  /** Set if something other than the plan pays for the request, such as an API key. */
  otherPayer?: string
}

/** Permission to send one request. End it with exactly one call of `settle` or `release`; later calls do nothing. */
export type Admission = {
  type: 'admitted'
  request: AdmissionRequest
  /** Whether other requests on the account are queued until this one's usage arrives. */
  isProbe: boolean
  /** Records the usage in the response. */
  report(report: Report, timing: Timing, respondingModel?: string): void
  /** Records that the response has ended. Each value that is absent is taken as predicted. */
  settle(outcome?: { costUsd?: number; model?: string; sizeBytes?: number }): void
  /** Records that the request was not served. */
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

export function createSpentRefusal(violations: readonly Violation[]): Refusal {
  return { type: 'refused', state: toSpentState(violations), message: describeViolations(violations), violations }
}

export function createUnknownRefusal(reason: string): Refusal {
  const message = `The plan budget cannot be enforced: ${reason}.`
  return { type: 'refused', state: { state: 'unknown' }, message, violations: [] }
}
