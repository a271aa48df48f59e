import type { AccountClient } from '../../account/client.js'
import { waitForChange } from '../../account/wait.js'
import { getErrorMessage } from '../../base/errors.js'
import type { Admission, AdmissionRequest, Refusal } from '../../budget/admission.js'
import type { AdmissionController } from '../../budget/admission-controller.js'
import { MAX_HOLD_MS } from '../../budget/wait-allowance.js'
import { SYSTEM_CLOCK } from '../../sdk/clock.js'
import { HEADER_LINE_TYPE, type HeaderLine } from '../../sdk/sources/header-line.js'
import { parseHeaders } from '../../sdk/sources/headers.js'
import { parseLimitInfo } from '../../sdk/sources/limit-info.js'
import { HEARTBEAT_INTERVAL_MS, LONG_POLL_MS, type Messages, type Settlement } from './protocol.js'

export type InterceptorEvents = {
  onConnect?(isInteractive: boolean): void
  /** Called before a request is decided. It can return an admission that the SDK hooks already hold for it. */
  onRequest?(): Admission | undefined
  onResponse?(line: HeaderLine): void
  onRefusal?(refusal: Refusal): void
  /** Returns the text that a session shows while the run is waiting, or undefined if it is not. */
  describeWait?(): string | undefined
}

type RequestState =
  | { type: 'pending'; cancellation: AbortController; outcome?: Admission | Refusal }
  | { type: 'admitted'; admission: Admission; startedAtMs: number }

/** A CLI that sends no heartbeat for this long is taken for dead. */
const HEARTBEAT_TIMEOUT_MS = 4 * HEARTBEAT_INTERVAL_MS
/** A smaller request is a side request, such as a title, whose response need not have limit headers. */
const MIN_CONVERSATION_BYTES = 10_000

/** Turns the interceptor plugin's messages into calls of the admission controller. */
export class InterceptorAdapter {
  readonly #controller: AdmissionController
  readonly #client: Pick<AccountClient, 'changes' | 'identifyOrganization'>
  readonly #events: InterceptorEvents
  readonly #requests = new Map<string, RequestState & { heartbeat: NodeJS.Timeout }>()

  constructor(controller: AdmissionController, client: AccountClient, events: InterceptorEvents) {
    this.#controller = controller
    this.#client = client
    this.#events = events
  }

  readonly handleMessage = async (type: string, message: unknown, signal: AbortSignal): Promise<object> => {
    try {
      if (type === 'admit') return await this.#admit(message as Messages['admit']['request'], signal)
      if (type === 'response') return this.#recordResponse(message as Messages['response']['request'])
      if (type === 'settle') return this.#settle(message as Messages['settle']['request'])
      this.#events.onConnect?.((message as Messages['connect']['request']).isInteractive)
      return { holdTimeoutMs: this.#controller.limits?.whenSpent === 'wait' ? MAX_HOLD_MS : undefined }
    } catch (error) {
      this.#controller.fail(getErrorMessage(error))
      throw error
    }
  }

  /** Ends every request. One that was sent counts at its predicted cost. */
  close(): void {
    for (const id of this.#requests.keys()) this.#end({ id, isServed: true })
  }

  #setState(id: string, state: RequestState): void {
    clearTimeout(this.#requests.get(id)?.heartbeat)
    const timeoutMs = HEARTBEAT_TIMEOUT_MS + (state.type === 'pending' ? LONG_POLL_MS : 0)
    this.#requests.set(id, {
      ...state,
      heartbeat: setTimeout(() => this.#end({ id, isServed: true }), timeoutMs).unref(),
    })
  }

  #end({ id, isServed, costUsd }: Settlement): void {
    const state = this.#requests.get(id)
    if (!state) return
    this.#requests.delete(id)
    clearTimeout(state.heartbeat)
    if (state.type === 'pending') {
      state.cancellation.abort()
      if (state.outcome?.type === 'admitted') state.outcome.release()
    } else if (isServed) state.admission.settle({ costUsd })
    else state.admission.release()
  }

  #settle({ settlements, openIds }: Messages['settle']['request']): object {
    for (const settlement of settlements) this.#end(settlement)
    for (const id of openIds) this.#requests.get(id)?.heartbeat.refresh()
    return {}
  }

  async #acquire(id: string, request: AdmissionRequest, canWait: boolean): Promise<void> {
    const cancellation = new AbortController()
    this.#setState(id, { type: 'pending', cancellation })
    const outcome =
      this.#events.onRequest?.() ??
      (await this.#controller
        .acquire(request, { signal: cancellation.signal, canWait })
        .catch((error: unknown) => this.#controller.fail(getErrorMessage(error))))
    const state = this.#requests.get(id)
    if (state?.type === 'pending') state.outcome = outcome
    else if (outcome.type === 'admitted') outcome.release()
    this.#client.changes.emit('change')
  }

  /** Replies when the request is decided, when the reason for its wait changes, or after `LONG_POLL_MS`. */
  async #admit(message: Messages['admit']['request'], signal: AbortSignal): Promise<Messages['admit']['reply']> {
    const { id, canWait, settlements, shownMessage, model, isFast, sizeBytes, otherPayer } = message
    for (const settlement of settlements) this.#end(settlement)
    if (!this.#requests.has(id)) void this.#acquire(id, { model, isFast, sizeBytes, otherPayer }, canWait)
    this.#requests.get(id)?.heartbeat.refresh()
    signal.addEventListener('abort', () => this.#end({ id, isServed: false }))

    for (const deadlineMs = Date.now() + LONG_POLL_MS; ; ) {
      const state = this.#requests.get(id)
      if (state?.type !== 'pending') return { type: 'refused', message: 'The request was cancelled.' }
      const { outcome } = state
      if (outcome?.type === 'admitted') {
        this.#setState(id, { type: 'admitted', admission: outcome, startedAtMs: Date.now() })
        return { type: 'admitted' }
      }
      if (outcome) {
        this.#end({ id, isServed: false })
        this.#events.onRefusal?.(outcome)
        return { type: 'refused', message: outcome.message }
      }
      const waitMessage = this.#events.describeWait?.()
      if (waitMessage !== shownMessage || Date.now() >= deadlineMs) return { type: 'pending', message: waitMessage }
      await waitForChange({ clock: SYSTEM_CLOCK, changes: this.#client.changes }, deadlineMs - Date.now())
    }
  }

  #recordResponse({
    id,
    status,
    headers,
    organization,
  }: Messages['response']['request']): Messages['response']['reply'] {
    const state = this.#requests.get(id)
    if (state?.type !== 'admitted') return { shouldRetry: false }
    const { admission, startedAtMs } = state
    const { request } = admission
    if (status > 0) {
      const timing = { startedAtMs, arrivedAtMs: Date.now() }
      const { info, windows } = parseHeaders(headers, status)
      if (organization && !request.otherPayer) this.#client.identifyOrganization(organization)
      admission.report(parseLimitInfo(info, windows), timing)
      this.#events.onResponse?.({ type: HEADER_LINE_TYPE, status, headers, ...timing })
    }
    if (status !== 200) this.#end({ id, isServed: false })
    else if (!request.otherPayer && (request.sizeBytes ?? MIN_CONVERSATION_BYTES) >= MIN_CONVERSATION_BYTES) {
      this.#controller.coverage.recordCompleteResponse()
    }
    const refusal = status === 429 ? this.#controller.findRefusal(request) : undefined
    const shouldRetry = refusal !== undefined && this.#controller.wouldWait(refusal)
    if (refusal?.state.state === 'spent' && !shouldRetry) this.#events.onRefusal?.(refusal)
    return { shouldRetry }
  }
}
