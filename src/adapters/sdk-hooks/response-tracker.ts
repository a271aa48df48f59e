import { EventEmitter, once } from 'node:events'
import type { Admission, AdmissionRequest } from '../../budget/admission.js'
import type { AdmissionController } from '../../budget/admission-controller.js'
import { parseTokenCounts, type TokenCounts } from '../../estimate/cost.js'
import { BYTES_PER_TOKEN } from '../../estimate/predictor.js'
import type { SdkEvent } from '../../sdk/events.js'
import { type Fields, toRecord } from '../../sdk/fields.js'
import type { Report, Timing } from '../../usage/report.js'
import type { CliActivity } from './cli-activity.js'
import { OutputGuesses } from './output-guesses.js'

/** The id of a subagent, or undefined for the main thread. */
export type AgentId = unknown

/** `outputBytes` is the length of the content so far. */
type Response = { id: unknown; model: string; tokens: TokenCounts; outputBytes: number }
type OpenRequest = {
  admission: Admission
  startedAtMs: number
  hasReport: boolean
  isSettled: boolean
  timer?: NodeJS.Timeout
}
type Agent = {
  model?: string
  id: AgentId
  lastResponseId?: unknown
  request?: OpenRequest
  response?: Response
}

/** A tool starts while its response is still open, usually near the end. The CLI does not always report that end. */
const RESPONSE_END_MS = 2000
/** Other requests queue behind a probe until its usage arrives, which is at the end of its response. */
const PROBE_END_MS = 30_000

export const toAgentName = (id: AgentId): string | undefined => (id === undefined ? undefined : String(id))

/** Follows each agent's request through the SDK's messages, for when no interceptor reports it. */
export class ResponseTracker {
  readonly #controller: AdmissionController
  readonly #activity: CliActivity
  readonly #getScope: () => AdmissionRequest
  readonly #agents = new Map<AgentId, Agent>()
  readonly #settled = new EventEmitter().setMaxListeners(0)
  readonly #guesses = new OutputGuesses()
  #last: { report: Report; arrivedAtMs: number } | undefined

  /** `getScope` returns the main thread's model, speed and payer. */
  constructor(controller: AdmissionController, activity: CliActivity, getScope: () => AdmissionRequest) {
    this.#controller = controller
    this.#activity = activity
    this.#getScope = getScope
  }

  /** Returns the agent's next request, whose new input is `addedBytes` long. */
  describeRequest(id: AgentId, addedBytes = 0): AdmissionRequest {
    const scope = this.#getScope()
    const { model } = this.#agents.get(id) ?? {}
    return {
      ...scope,
      ...(id !== undefined && model && { model }),
      agent: toAgentName(id),
      addedTokens: addedBytes / BYTES_PER_TOKEN,
    }
  }

  setModel(id: AgentId, model: string): void {
    this.#getAgent(id).model = model
  }

  hasOpenRequest(id: AgentId): boolean {
    return this.#agents.get(id)?.request !== undefined
  }

  open(id: AgentId, admission: Admission): void {
    this.#getAgent(id).request = { admission, startedAtMs: Date.now(), hasReport: false, isSettled: false }
  }

  /** Removes and returns every open admission, when the interceptor takes over. */
  takeAdmissions(): Admission[] {
    const admissions = [...this.#agents.values()].flatMap(({ request }) => request?.admission ?? [])
    this.#agents.clear()
    this.#settled.emit('settled')
    return admissions
  }

  /** Settles the agent's request soon, so that a long tool holds no reservation. */
  recordToolStart(id: AgentId): void {
    const agent = this.#getAgent(id)
    const { request } = agent
    if (!request || request.isSettled) return
    clearTimeout(request.timer)
    const delayMs = request.admission.isProbe && !request.hasReport ? PROBE_END_MS : RESPONSE_END_MS
    request.timer = setTimeout(() => this.#settle(agent, true), delayMs).unref()
  }

  async waitUntilSettled(id: AgentId): Promise<void> {
    while (this.#agents.get(id)?.request?.isSettled === false) await once(this.#settled, 'settled')
  }

  /** Call at a hook that follows a complete response. */
  recordCompleteResponse(id: AgentId): void {
    const agent = this.#getAgent(id)
    const { request } = agent
    const last = this.#last
    // From 0.3.242 on, the CLI sends no event for a response whose usage is unchanged.
    if (request && last && last.arrivedAtMs < request.startedAtMs && last.report.status?.outcome !== 'rejected') {
      request.admission.report(last.report, { startedAtMs: request.startedAtMs, arrivedAtMs: Date.now() }, agent.model)
    }
    if (!last) request?.admission.completeReport()
    this.#close(agent, true)
  }

  /** Call when the agent has ended. A request that was not seen to be served is released. */
  endAgent(id: AgentId): void {
    this.#close(this.#getAgent(id), false)
    if (id !== undefined) this.#agents.delete(id)
  }

  endAll(): void {
    for (const id of this.#agents.keys()) this.endAgent(id)
  }

  /** A report does not name its request. It belongs to the last response that has none, or else to the oldest request. */
  handleReport(report: Report, timing: Timing): void {
    const agents = [...this.#agents.values()]
    const candidates = agents.filter(({ request }) => !request?.hasReport)
    const agent = candidates.findLast(({ response }) => response) ?? candidates.find(({ request }) => request)
    // The CLI's messages do not show that a request was held, and date it from before the wait.
    const earliestStartMs = Math.min(...agents.flatMap(({ request }) => request?.startedAtMs ?? []))
    const startedAtMs =
      earliestStartMs <= timing.arrivedAtMs ? Math.max(timing.startedAtMs, earliestStartMs) : timing.startedAtMs
    const model = agent?.response?.model
    if (report.status) this.#last = { report, arrivedAtMs: Date.now() }
    if (agent?.request) {
      agent.request.hasReport = true
      agent.request.admission.report(report, { ...timing, startedAtMs }, model)
    } else this.#controller.report(report, timing, { ...this.#getScope(), ...(model && { model }) })
    // The CLI's own event comes at the end of its response.
    if (agent?.response) this.#settle(agent, true)
  }

  handleEvent({ type, agent: toolUseId, message, body }: SdkEvent): void {
    const getId = (): AgentId => toolUseId && (this.#activity.findTaskId(toolUseId) ?? toolUseId)
    if (type === 'response') this.#recordResponse(getId(), body)
    else if (type === 'result') this.#endTurn(message)
    else if (type === 'task_notification') this.endAgent(message.task_id)
    else if (type === 'compact_boundary' || type === 'conversation_reset')
      this.#controller.costs.predictor.forget(toAgentName(getId()))
    // Without hooks, a tool result is the first sign that a response has ended.
    else if (type === 'user' && this.#agents.has(getId()) && !this.hasOpenRequest(getId()))
      this.#settle(this.#getAgent(getId()), true)
  }

  #endTurn(result: Fields): void {
    this.endAgent(undefined)
    const { model, output } = this.#guesses.takeCorrection(result)
    if (model && this.#controller.isPlanRequest({ ...this.#getScope(), model }))
      this.#controller.costs.record(model, { output })
  }

  #getAgent(id: AgentId): Agent {
    const agent = this.#agents.get(id) ?? { id }
    this.#agents.set(id, agent)
    return agent
  }

  #recordResponse(id: AgentId, { id: responseId, model, usage, content }: Fields): void {
    const agent = this.#getAgent(id)
    // Moved to the end, so that the map is in the order of the last message.
    this.#agents.delete(id)
    this.#agents.set(id, agent)
    if (agent.response && agent.response.id !== responseId) this.#settle(agent, true)
    // A later message of a response that was already settled adds only its output.
    const isRepeated = agent.lastResponseId === responseId && !agent.response
    const tokens = agent.response?.tokens ?? parseTokenCounts(isRepeated ? {} : toRecord(usage))
    const outputBytes = (agent.response?.outputBytes ?? 0) + (JSON.stringify(content)?.length ?? 0)
    Object.assign(agent, {
      model: String(model),
      lastResponseId: responseId,
      response: { id: responseId, model: String(model), tokens, outputBytes },
    })
  }

  /** The messages have the exact input tokens. The output is guessed from their length. */
  #settle(agent: Agent, isServed: boolean): void {
    const { request, response } = agent
    agent.response = undefined
    const settlement = response && {
      model: response.model,
      tokens: { ...response.tokens, output: this.#guesses.guess(response, agent.id === undefined) },
    }
    if (request && !request.isSettled) {
      request.isSettled = true
      clearTimeout(request.timer)
      if (response || isServed) request.admission.settle(settlement)
      else request.admission.release()
      this.#settled.emit('settled')
    } else if (settlement && this.#controller.isPlanRequest({ ...this.#getScope(), model: settlement.model })) {
      this.#controller.costs.record(settlement.model, settlement.tokens)
    }
  }

  #close(agent: Agent, isServed: boolean): void {
    this.#settle(agent, isServed)
    agent.request = undefined
  }
}
