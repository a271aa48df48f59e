import { EventEmitter, once } from 'node:events'
import type { Admission, AdmissionRequest } from '../../budget/admission.js'
import type { AdmissionController } from '../../budget/admission-controller.js'
import type { SdkEvent } from '../../sdk/events.js'
import { type Fields, toAmount, toRecord } from '../../sdk/fields.js'
import { BYTES_PER_TOKEN, FIRST_REQUEST_BYTES } from '../../usage/cost-predictor.js'
import { priceTokens } from '../../usage/models.js'
import type { Report, Timing } from '../../usage/report.js'
import type { CliActivity } from './cli-activity.js'

/** The id of a subagent, or undefined for the main thread. */
export type AgentId = unknown

type Response = {
  id: unknown
  model: string
  inputUsd: number
  inputBytes: number
  outputBytes: number
  outputTokens: number
}
type OpenRequest = {
  admission: Admission
  startedAtMs: number
  hasReport: boolean
  isSettled: boolean
  timer?: NodeJS.Timeout
}
type Agent = {
  model?: string
  contextBytes?: number
  lastResponseId?: unknown
  request?: OpenRequest
  response?: Response
}

/** A tool starts while its response is still open, usually near the end. The CLI does not always report that end. */
const RESPONSE_END_MS = 2000
/** Other requests queue behind a probe until its usage arrives, which is at the end of its response. */
const PROBE_END_MS = 30_000

/** Follows each agent's request through the SDK's messages, for when no interceptor reports it. */
export class ResponseTracker {
  readonly #controller: AdmissionController
  readonly #activity: CliActivity
  readonly #getScope: () => AdmissionRequest
  readonly #agents = new Map<AgentId, Agent>()
  readonly #settled = new EventEmitter().setMaxListeners(0)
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
    const { model, contextBytes = FIRST_REQUEST_BYTES } = this.#agents.get(id) ?? {}
    return { ...scope, ...(id !== undefined && model && { model }), sizeBytes: contextBytes + addedBytes }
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
    if (request) this.#controller.coverage.recordCompleteResponse()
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
    else if (type === 'result') this.endAgent(undefined)
    else if (type === 'task_notification') this.endAgent(message.task_id)
    else if (type === 'compact_boundary' || type === 'conversation_reset')
      this.#getAgent(getId()).contextBytes = undefined
    // Without hooks, a tool result is the first sign that a response has ended.
    else if (type === 'user' && this.#agents.has(getId()) && !this.hasOpenRequest(getId()))
      this.#settle(this.#getAgent(getId()), true)
  }

  #getAgent(id: AgentId): Agent {
    const agent = this.#agents.get(id) ?? {}
    this.#agents.set(id, agent)
    return agent
  }

  #recordResponse(id: AgentId, { id: responseId, model, usage, content }: Fields): void {
    const agent = this.#getAgent(id)
    // Moved to the end, so that the map is in the order of the last message.
    this.#agents.delete(id)
    this.#agents.set(id, agent)
    if (agent.response && agent.response.id !== responseId) this.#settle(agent, true)
    const counts = toRecord(usage)
    const [input = 0, cacheRead = 0, cacheWrite = 0, outputTokens = 0] = [
      counts.input_tokens,
      counts.cache_read_input_tokens,
      counts.cache_creation_input_tokens,
      counts.output_tokens,
    ].map(toAmount)
    // A later message of a response that was already settled adds only its output.
    const isRepeated = agent.lastResponseId === responseId && !agent.response
    const inputUsd = isRepeated ? 0 : priceTokens(String(model), { input, cacheRead, cacheWrite })
    const inputBytes = (input + cacheRead + cacheWrite) * BYTES_PER_TOKEN
    const outputBytes = (agent.response?.outputBytes ?? 0) + (JSON.stringify(content)?.length ?? 0)
    agent.response = {
      id: responseId,
      model: String(model),
      inputUsd: agent.response?.inputUsd ?? inputUsd,
      inputBytes,
      outputBytes,
      outputTokens,
    }
    Object.assign(agent, { model: String(model), lastResponseId: responseId, contextBytes: inputBytes + outputBytes })
  }

  /** The messages have the exact input tokens. The output is estimated from their length. */
  #settle(agent: Agent, isServed: boolean): void {
    const { request, response } = agent
    agent.response = undefined
    const output = response ? Math.max(response.outputTokens, response.outputBytes / BYTES_PER_TOKEN) : 0
    const costUsd = response && response.inputUsd + priceTokens(response.model, { output })
    if (request && !request.isSettled) {
      request.isSettled = true
      clearTimeout(request.timer)
      if (response || isServed)
        request.admission.settle({ costUsd, model: response?.model, sizeBytes: response?.inputBytes })
      else request.admission.release()
      this.#settled.emit('settled')
    } else if (response && costUsd && !this.#getScope().otherPayer)
      this.#controller.costs.record(response.model, costUsd)
  }

  #close(agent: Agent, isServed: boolean): void {
    this.#settle(agent, isServed)
    agent.request = undefined
  }
}
