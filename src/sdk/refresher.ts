import nodeCrypto from 'node:crypto'
import { getBackoffMs } from '../usage/backoff.js'
import { toIsoTime } from '../usage/reading.js'
import type { Report } from '../usage/report.js'
import { flushMicrotasks } from './clock.js'
import type { Fields } from './fields.js'
import type { RefreshResult } from './public-types.js'
import { parseUsageResponse } from './sources/usage-response.js'

/** Times are epoch milliseconds. Accounts store this, so the field names are part of their format. */
export type RefreshState = { answeredAt?: number; fingerprint?: string; failures?: number; retryAt?: number }
export type RefreshAttempt = (state: RefreshState, now: () => number) => Promise<[RefreshResult, RefreshState]>
/** Runs an attempt exclusively, and keeps its state. It can instead reuse a refresh that is newer than `maxAgeMs`. */
export type RefreshLock = (attempt: RefreshAttempt, maxAgeMs?: number) => Promise<RefreshResult>

export const GET_USAGE = 'usage_EXPERIMENTAL_MAY_CHANGE_DO_NOT_RELY_ON_THIS_API_YET'
/** The errors with which the SDK rejects pending requests at shutdown, before its iterator ends. */
const SHUTDOWN_ERROR =
  /^(query closed|\w*transport is not ready|cannot write to|claude code process|operation aborted$)/i
const FIRST_BACKOFF_MS = 60_000
const MAX_BACKOFF_MS = 3_600_000

export const hashText = (text: string): string =>
  nodeCrypto.createHash('sha256').update(text).digest('hex').slice(0, 32)

function createLocalLock(): RefreshLock {
  let state: RefreshState = {}
  return async (attempt) => {
    const [result, nextState] = await attempt(state, Date.now)
    state = nextState
    return result
  }
}

/** Calls `get_usage` with de-duplication and back-off, because the endpoint's rate limit is low and long-lasting. */
export class UsageRefresher {
  readonly #query: Fields
  readonly #begin: () => (report: Report) => void
  readonly #lock: RefreshLock
  #inFlight: Promise<RefreshResult> | undefined
  #stopReason: 'unsupported' | 'unavailable' | 'closed' | undefined
  #abandon: (() => void) | undefined
  /** After a response the CLI calls the endpoint again instead of using its cache. */
  hasNewResponse = false

  /** `begin` is called as each request starts, and returns the function that records its report. */
  constructor(query: Fields, begin: () => (report: Report) => void, lock = createLocalLock()) {
    this.#query = query
    this.#begin = begin
    this.#lock = lock
    if (typeof query[GET_USAGE] !== 'function') this.#stopReason = 'unsupported'
  }

  async refresh(maxAgeMs?: number): Promise<RefreshResult> {
    if (this.#stopReason && !this.#inFlight) return { refreshed: false, reason: this.#stopReason }
    this.#inFlight ??= this.#lock(this.#attempt, maxAgeMs).finally(() => {
      this.#inFlight = undefined
    })
    return this.#inFlight
  }

  close(): void {
    this.#stopReason = 'closed'
  }

  /** Call when the CLI's output has ended. Delivers a response that it contained, and abandons any other. */
  async drain(): Promise<void> {
    if (!this.#inFlight) return
    void flushMicrotasks().then(this.#abandon)
    await this.#inFlight
  }

  readonly #attempt: RefreshAttempt = async (state, now) => {
    const { failures = 0, retryAt = 0 } = state
    const backOff = (reason: 'failed' | 'cached' | 'backing-off', changes: RefreshState): ReturnType<RefreshAttempt> =>
      Promise.resolve([
        { refreshed: false, reason, retryAt: toIsoTime((changes.retryAt ?? retryAt) / 1000) },
        { ...state, ...changes },
      ])
    const isBackingOff = retryAt > now() && retryAt <= now() + MAX_BACKOFF_MS && (failures > 0 || !this.hasNewResponse)
    if (isBackingOff) return backOff('backing-off', {})
    this.hasNewResponse = false
    const record = this.#begin()
    const report = await this.#request()
    if (report === 'unavailable') this.#stopReason ??= report
    if (typeof report === 'string') {
      const reason = report === 'closed' ? report : this.#stopReason
      if (reason) return [{ refreshed: false, reason }, state]
      const delayMs = getBackoffMs(failures, FIRST_BACKOFF_MS, MAX_BACKOFF_MS)
      return backOff('failed', { retryAt: now() + delayMs, failures: failures + 1 })
    }
    const fingerprint = report.refresh?.fingerprint && hashText(report.refresh.fingerprint)
    // The CLI skipped the request, or the request failed. It does not report which.
    if (fingerprint && fingerprint === state.fingerprint)
      return backOff('cached', { retryAt: now() + FIRST_BACKOFF_MS })
    record(report)
    return [{ refreshed: true }, { answeredAt: now(), fingerprint }]
  }

  async #request(): Promise<ReturnType<typeof parseUsageResponse> | 'closed'> {
    const getUsage = this.#query[GET_USAGE] as (options: Fields) => Promise<unknown>
    try {
      const response = new Promise((resolve, reject) => {
        this.#abandon = reject
        if (this.#stopReason) reject()
        else getUsage.call(this.#query, { skipBehaviors: true }).then(resolve, reject)
      })
      return parseUsageResponse(await response)
    } catch (error) {
      return error instanceof Error && SHUTDOWN_ERROR.test(error.message) ? 'closed' : 'failed'
    }
  }
}
