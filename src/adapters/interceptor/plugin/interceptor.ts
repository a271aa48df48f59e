import type { AdmissionRequest } from '../../../budget/admission.js'
import { parseTokenCounts } from '../../../estimate/cost.js'
import { HEADER_PREFIX } from '../../../sdk/sources/header-line.js'
import type { PluginConfig, SessionSettings } from '../protocol.js'
import type {
  Engine,
  FetchResult,
  HttpRequest,
  SessionUsage,
  Step,
  StepStream,
  StepUsage,
  TelemetryRecord,
} from './engine.js'
import { HostClient } from './host-client.js'
import { summarizeRequest } from './request-summary.js'
import { RequestTimeout } from './request-timeout.js'

const ABBREVIATIONS: Record<string, string> = { five_hour: '5h', seven_day: '7d' }

function pickLimitHeaders(headers: Record<string, string>): Record<string, string> {
  const entries = Object.entries(headers).filter(([name]) => name.startsWith(HEADER_PREFIX))
  return Object.fromEntries(entries.map(([name, value]) => [name.slice(HEADER_PREFIX.length), value]))
}

function toLimitHeaders({ rateLimits = [] }: SessionUsage): Record<string, string> {
  const entries = rateLimits.flatMap(({ kind, percentUsed = Number.NaN, resetsAt = '' }) => [
    [`${ABBREVIATIONS[kind]}-utilization`, String(percentUsed / 100)],
    [`${ABBREVIATIONS[kind]}-reset`, String(Date.parse(resetsAt) / 1000)],
  ])
  return Object.fromEntries(entries)
}

/** Answers a step with `text` instead of a request. */
export async function* answerStep({ turnId, index }: Step, text: string): StepStream {
  yield { kind: 'text', index: 0, text }
  yield { kind: 'stop', stopReason: 'end_turn', usage: null }
  return { turnId, index, answer: text, toolUses: [], stopReason: 'end_turn', usage: null } as { usage: null }
}

/** Asks the host to admit each model request, and reports its outcome. It makes no decision itself. */
export class Interceptor {
  readonly host: HostClient
  isInteractive = false
  /** Whether the CLI has raised `http.fetch` for this plugin. An organization's guard withholds it. */
  seesRequests = false
  /** Whether any request has come here for admission. */
  hasDecided = false
  readonly #config: PluginConfig
  readonly #timeout = new RequestTimeout()
  readonly #idPrefix = Math.random().toString(36).slice(2)
  /** The steps that were admitted before it was known that `http.fetch` follows them. */
  readonly #stepIds = new Set<string>()
  #settings: SessionSettings | undefined
  #requestCount = 0

  constructor(config: PluginConfig) {
    this.#config = config
    this.host = new HostClient(config)
  }

  /** Call before anything that can make a request. `isTurn`: a turn of the main thread begins. */
  async prepare(engine: Engine, isTurn: boolean): Promise<void> {
    const followsTurn = isTurn && this.#config.mode === 'session'
    if (this.#settings && !followsTurn && !(isTurn && !this.#timeout.isRaised)) return
    const sessionId = followsTurn ? await engine.session.id() : undefined
    const { note, ...settings } = await this.host.call(engine, 'prepare', { sessionId })
    await this.#applySettings(engine, settings)
    if (note) await this.#appendNote(engine, note)
  }

  async interceptRequest(
    engine: Engine,
    request: HttpRequest,
    send: () => Promise<FetchResult>,
    signal: AbortSignal,
  ): Promise<FetchResult> {
    this.seesRequests = true
    for (const id of this.#stepIds) void this.host.notify(engine, 'cancel', { id })
    this.#stepIds.clear()
    const [summary, canWait] = [summarizeRequest(request), this.#timeout.isRaised]
    for (let timeoutCount = 0; ; ) {
      const id = this.#createId()
      const refusal = await this.#requestAdmission(engine, id, summary, canWait, signal)
      if (refusal) return { deny: refusal }
      const result = await this.#timeout.send(engine, send).catch(async (error: unknown) => {
        // An interrupted request may have been served. One that could not connect was not.
        await (signal.aborted
          ? this.host.notify(engine, 'response', { id, status: 0, headers: {} })
          : this.host.notify(engine, 'cancel', { id }))
        throw error
      })
      const { status = 0, headers = {} } = result?.value ?? {}
      const [organization, requestId] = [headers['anthropic-organization-id'], headers['request-id']]
      const response = { id, status, headers: pickLimitHeaders(headers), organization, requestId }
      if (status === 429) {
        const reply = await this.host.call(engine, 'response', response).catch(() => undefined)
        if (reply?.shouldRetry && canWait) continue
      } else
        await (result?.deny === undefined
          ? this.host.notify(engine, 'response', response)
          : this.host.notify(engine, 'cancel', { id }))
      if (result || timeoutCount++ >= this.#timeout.retryCount) return result ?? this.#timeout.createError()
    }
  }

  /** The record's other attributes identify the user, and stay in the CLI. */
  async reportEnd(engine: Engine, { attributes }: TelemetryRecord): Promise<void> {
    const getText = (name: string): string | undefined =>
      attributes[name] === undefined ? undefined : String(attributes[name])
    const tokens = parseTokenCounts({
      ...attributes,
      cache_read_input_tokens: attributes.cache_read_tokens,
      cache_creation_input_tokens: attributes.cache_creation_tokens,
    })
    await this.host.notify(engine, 'settle', {
      requestId: getText('request_id'),
      agent: getText('agent_id'),
      model: getText('model'),
      planType: getText('anthropic.plan'),
      tokens: attributes.input_tokens === undefined ? undefined : tokens,
    })
  }

  /** For when `http.fetch` is withheld. It sees no retry or side request, and only the account-wide windows. */
  async *interceptStep(engine: Engine, step: Step, send: () => StepStream, signal: AbortSignal): StepStream {
    const id = this.#createId()
    const isFast = (await engine.settings.read()).fastMode === true
    const refusal = await this.#requestAdmission(
      engine,
      id,
      { model: step.model, agent: step.agentId, isFast },
      true,
      signal,
    )
    if (refusal) return yield* answerStep(step, refusal)

    this.#stepIds.add(id)
    let usage: StepUsage | null | undefined
    try {
      const result = yield* send()
      usage = result.usage
      return result
    } finally {
      if (this.#stepIds.delete(id) && usage) {
        void this.host.notify(engine, 'response', {
          id,
          status: 200,
          headers: toLimitHeaders(await engine.session.usage()),
        })
        await this.host.notify(engine, 'settle', { id, model: usage.model, tokens: parseTokenCounts(usage) })
      } else await this.host.notify(engine, signal.aborted ? 'settle' : 'cancel', { id })
    }
  }

  /** Adds the wrap-up note if it is due. Resolves with the reason why the tool may not start a subagent, if it may not. */
  async checkWrapUp(engine: Engine, agent: string | undefined, startsSubagent: boolean): Promise<string | undefined> {
    if (!this.#settings?.wrapsUp) return undefined
    const { note, denial } = await this.host.call(engine, 'tool', { agent, startsSubagent })
    if (note) await this.#appendNote(engine, note, agent)
    return denial
  }

  #createId(): string {
    return `${this.#idPrefix}-${this.#requestCount++}`
  }

  #appendNote(engine: Engine, text: string, agentId?: string): Promise<unknown> {
    return engine.session.append({
      message: { type: 'user', content: [{ type: 'text', text }] },
      ...(agentId && { agentId }),
    })
  }

  async #applySettings(engine: Engine, { mayWait, wrapsUp }: SessionSettings): Promise<void> {
    this.#settings = { mayWait, wrapsUp }
    const config = this.#config
    if (!mayWait || this.#timeout.isRaised || (config.mode !== 'session' && !config.canWait)) return
    await this.#timeout.raise(engine)
    // Without these, the CLI ends a background subagent, or its own input, after ten minutes of a wait.
    await engine.env.set('CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS', await engine.env.get('API_TIMEOUT_MS'))
    await engine.env.set('CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS', '0')
  }

  /** Resolves with the reason for a refusal, or undefined once the request may begin. Shows why it is waiting. */
  async #requestAdmission(
    engine: Engine,
    id: string,
    request: AdmissionRequest,
    canWait: boolean,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    this.hasDecided = true
    const cancel = (): void => void this.host.notify(engine, 'cancel', { id })
    signal.addEventListener('abort', cancel)
    let shownMessage: string | undefined
    try {
      while (!signal.aborted) {
        const reply = await this.host.call(engine, 'admit', { id, request, canWait, shownMessage })
        await this.#applySettings(engine, reply).catch(() => {})
        if (reply.type !== 'pending' && !signal.aborted) return reply.type === 'refused' ? reply.message : undefined
        const message = reply.type === 'pending' ? reply.message : undefined
        if (message !== shownMessage) engine.ui.status(message)
        // The status line is cut at the terminal's width, so the reason, which stays true after the pause, is also logged.
        if (message && !shownMessage && this.isInteractive) engine.ui.log(message.slice(message.indexOf(': ') + 2))
        shownMessage = message
      }
      cancel()
      return 'The request was cancelled.'
    } finally {
      signal.removeEventListener('abort', cancel)
      if (shownMessage) engine.ui.status(undefined)
    }
  }
}
