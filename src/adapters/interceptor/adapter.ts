import { EventEmitter } from 'node:events'
import type { AccountClient } from '../../account/client.js'
import { waitForChange } from '../../account/wait.js'
import { getErrorMessage } from '../../base/errors.js'
import type { Admission, AdmissionRequest, Refusal } from '../../budget/admission.js'
import type { AcquireOptions, AdmissionController } from '../../budget/admission-controller.js'
import { SUBAGENT_DENIAL } from '../../budget/wrap-up.js'
import { SYSTEM_CLOCK } from '../../sdk/clock.js'
import { HEADER_LINE_TYPE, type HeaderLine } from '../../sdk/sources/header-line.js'
import { parseHeaders } from '../../sdk/sources/headers.js'
import { parseLimitInfo } from '../../sdk/sources/limit-info.js'
import type { Clock } from '../../usage/timeline.js'
import { OpenRequests } from './open-requests.js'
import { LONG_POLL_MS, type Message, type Messages, type SessionSettings } from './protocol.js'

/** One budget that applies to the session. */
export type Gate = { controller: AdmissionController; client: AccountClient }

export type InterceptorOptions = {
  clock?: Clock
  /** Whether turns and wrap-ups come from the plugin. By import, the SDK's hooks report them. */
  followsTurns?: boolean
  /** Called before a request is decided. It can return an admission that the SDK hooks already hold for it. */
  onRequest?(): Admission | undefined
  onResponse?(line: HeaderLine): void
  onRefusal?(refusal: Refusal): void
  /** Returns the text that the session shows for a pause or a refusal. */
  describe?(outcome: Pick<Refusal, 'state' | 'message'>): string
}

type Acquisition = { cancellation: AbortController; outcome?: Admission[] | Refusal }

/** Turns the interceptor plugin's messages into calls of the admission controllers. */
export class InterceptorAdapter {
  readonly #gates: readonly Gate[]
  readonly #options: InterceptorOptions
  readonly #clock: Clock
  readonly #changes = new EventEmitter().setMaxListeners(0)
  readonly #acquisitions = new Map<string, Acquisition>()
  readonly #requests = new OpenRequests()

  /** Requests pass `gates` in order, so those that take leases should be last. */
  constructor(gates: readonly Gate[], options: InterceptorOptions = {}) {
    this.#gates = gates
    this.#options = options
    this.#clock = options.clock ?? SYSTEM_CLOCK
    for (const { client } of gates) client.changes.on('change', () => this.#changes.emit('change'))
  }

  /** Everything but an admission takes effect before this returns, so messages keep their order. */
  readonly handleMessage = async (message: Message): Promise<object> => {
    try {
      return (await this.#dispatch(message)) ?? {}
    } catch (error) {
      for (const { controller } of this.#gates) controller.fail(getErrorMessage(error))
      throw error
    }
  }

  /** Ends every request. One that was sent counts at its predicted cost. */
  close(): void {
    for (const id of this.#acquisitions.keys()) this.#cancel(id)
    this.#requests.assumeEnded(() => true)
  }

  #dispatch(message: Message): object | Promise<object> | undefined {
    if (message.type === 'admit') return this.#admit(message)
    if (message.type === 'prepare') return this.#prepare(message)
    if (message.type === 'response') return this.#recordResponse(message)
    if (message.type === 'tool') return this.#checkTool(message)
    if (message.type === 'complete') return this.#completeTurn(message)
    if (message.type === 'cancel') this.#cancel(message.id)
    if (message.type === 'settle') {
      for (const { client } of this.#gates) client.identifyPlan(message.planType)
      this.#requests.settle(message)
    }
    return undefined
  }

  #getSettings(): SessionSettings {
    const limits = this.#gates.map(({ controller }) => controller.limits)
    return {
      mayWait: limits.some((each) => each?.whenSpent === 'wait'),
      wrapsUp: this.#options.followsTurns === true && limits.some((each) => each?.wrapUp),
    }
  }

  #prepare({ sessionId }: Messages['prepare']['request']): Messages['prepare']['reply'] {
    const notes =
      sessionId && this.#options.followsTurns
        ? this.#gates.map(({ controller }) => controller.beginTurn(sessionId))
        : []
    return { ...this.#getSettings(), note: notes.find(Boolean) }
  }

  #checkTool({ agent, startsSubagent }: Messages['tool']['request']): Messages['tool']['reply'] {
    const note = this.#gates.map(({ controller }) => controller.takeWrapUpNote(agent)).find(Boolean)
    const isDenied = startsSubagent && this.#gates.some(({ controller }) => controller.isWrappingUp)
    return { note, denial: isDenied ? SUBAGENT_DENIAL : undefined }
  }

  async #completeTurn({ agent }: Messages['complete']['request']): Promise<object> {
    this.#requests.assumeEnded(
      ({ admissions: [first], state }) => state === 'streaming' && first?.request.agent === agent,
    )
    if (agent !== undefined || !this.#options.followsTurns) return {}
    for (const { controller } of this.#gates) controller.endTurn()
    await Promise.all(this.#gates.map(({ client }) => client.sync()))
    return {}
  }

  #cancel(id: string): void {
    const { cancellation, outcome } = this.#acquisitions.get(id) ?? {}
    this.#acquisitions.delete(id)
    cancellation?.abort()
    if (Array.isArray(outcome)) for (const admission of outcome) admission.release()
    this.#requests.release(id)
    this.#changes.emit('change')
  }

  async #acquireAll(request: AdmissionRequest, options: AcquireOptions): Promise<Admission[] | Refusal> {
    const controllers = this.#gates.map(({ controller }) => controller)
    for (;;) {
      // No lease is held while a later budget waits.
      for (const controller of controllers.slice(1)) {
        const refusal = await controller.waitForRoom(request, options)
        if (refusal) return refusal
      }
      const admissions: Admission[] = []
      let refusal: Refusal | undefined
      for (const controller of controllers) {
        const outcome = refusal ?? (await controller.acquire(request, options))
        if (outcome.type === 'refused') refusal = outcome
        else admissions.push(outcome)
      }
      // An earlier budget can be spent by the time a later one's queue has moved.
      const isOutdated = (controller: AdmissionController, index: number): boolean =>
        !admissions[index]?.isProbe && controller.findRefusal(request) !== undefined
      if (!refusal && !controllers.slice(0, -1).some(isOutdated)) return admissions
      for (const admission of admissions) admission.release()
      if (refusal) return refusal
    }
  }

  async #acquire({ id, request, canWait }: Messages['admit']['request']): Promise<void> {
    const acquisition: Acquisition = { cancellation: new AbortController() }
    this.#acquisitions.set(id, acquisition)
    // A request must not queue behind its own conversation's last one, if the CLI has not reported that.
    this.#requests.assumeEnded(({ admissions: [first], state }) => {
      return (
        state === 'streaming' &&
        first?.request.agent === request.agent &&
        first?.request.conversation === request.conversation
      )
    })
    const held = this.#options.onRequest?.()
    acquisition.outcome = held
      ? [held]
      : await this.#acquireAll(request, { signal: acquisition.cancellation.signal, canWait }).catch(
          (error: unknown) => {
            const [refusal] = this.#gates.map(({ controller }) =>
              controller.recordStop(controller.fail(getErrorMessage(error))),
            )
            return refusal
          },
        )
    if (!this.#acquisitions.has(id) && Array.isArray(acquisition.outcome))
      for (const admission of acquisition.outcome) admission.release()
    this.#changes.emit('change')
  }

  /** Replies when the request is decided, when the reason for its wait changes, or after `LONG_POLL_MS`. */
  async #admit(message: Messages['admit']['request']): Promise<Messages['admit']['reply']> {
    const { id, shownMessage } = message
    const { describe = ({ message: text }) => text, onRefusal } = this.#options
    if (!this.#acquisitions.has(id) && !this.#requests.get(id)) void this.#acquire(message)
    for (const deadlineMs = this.#clock.now() + LONG_POLL_MS; ; ) {
      const [settings, acquisition] = [this.#getSettings(), this.#acquisitions.get(id)]
      if (this.#requests.get(id)) return { ...settings, type: 'admitted' }
      if (!acquisition) return { ...settings, type: 'refused', message: 'The request was cancelled.' }
      const { outcome } = acquisition
      if (outcome) {
        this.#acquisitions.delete(id)
        if (Array.isArray(outcome)) {
          this.#requests.add(id, outcome, this.#clock.now())
          return { ...settings, type: 'admitted' }
        }
        onRefusal?.(outcome)
        return { ...settings, type: 'refused', message: describe(outcome) }
      }
      const pause = this.#gates.map(({ controller }) => controller.getPause()).find(Boolean)
      const pauseMessage = pause && describe(pause)
      if (pauseMessage !== shownMessage || this.#clock.now() >= deadlineMs)
        return { ...settings, type: 'pending', message: pauseMessage }
      await waitForChange({ clock: this.#clock, changes: this.#changes }, deadlineMs - this.#clock.now())
    }
  }

  #recordResponse({
    id,
    status,
    headers,
    organization,
    requestId,
  }: Messages['response']['request']): Messages['response']['reply'] {
    const sent = this.#requests.get(id)
    const request = sent?.admissions[0]?.request
    if (!sent || !request) return { shouldRetry: false }
    // The server may have served a request whose response never came.
    if (status === 0) {
      this.#requests.settle({ id })
      return { shouldRetry: false }
    }
    const timing = { startedAtMs: sent.startedAtMs, arrivedAtMs: this.#clock.now() }
    const { info, windows } = parseHeaders(headers, status)
    const report = parseLimitInfo(info, windows)
    if (organization && !request.otherPayer)
      for (const { client } of this.#gates) client.identifyOrganization(organization)
    for (const admission of sent.admissions) {
      admission.report(report, timing)
      if (status === 200) admission.completeReport()
    }
    this.#options.onResponse?.({ type: HEADER_LINE_TYPE, status, headers, ...timing })
    if (status === 200) Object.assign(sent, { state: 'streaming', requestId })
    else this.#requests.release(id)
    // A 429 that names no limit is throttling, which the CLI handles.
    return { shouldRetry: status === 429 && report.status !== undefined && this.#handleRejection(request) }
  }

  /** Returns whether the request can wait out its rejection. */
  #handleRejection(request: AdmissionRequest): boolean {
    const spent = this.#gates.flatMap(({ controller }) => {
      const refusal = controller.findRefusal(request)
      return refusal?.state.state === 'spent' ? { controller, refusal } : []
    })
    const stop = spent.find(({ controller, refusal }) => !controller.wouldWait(refusal))
    if (stop) {
      stop.controller.recordStop(stop.refusal)
      this.#options.onRefusal?.(stop.refusal)
    }
    return spent.length > 0 && !stop
  }
}
