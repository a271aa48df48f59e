import { HEADER_PREFIX } from '../../../sdk/sources/header-line.js'
import type { PluginConfig } from '../protocol.js'
import type { Engine, FetchResult, HttpRequest, SessionUsage, Step, StepStream } from './engine.js'
import { HostClient } from './host-client.js'
import { MAIN_THREAD, OpenRequests } from './open-requests.js'
import { summarizeRequest } from './request-summary.js'

const DEFAULT_REQUEST_TIMEOUT_MS = 600_000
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
  readonly requests: OpenRequests
  isInteractive = false
  /** Whether the CLI raises `http.fetch` for this plugin. An organization's guard withholds it. */
  seesRequests = false
  /** The request timeout that was in force before it was raised to allow for waits. */
  #originalTimeoutMs: number | undefined

  constructor(config: PluginConfig) {
    this.host = new HostClient(config)
    this.requests = new OpenRequests(this.host)
  }

  /** A wait inside `http.fetch` counts against API_TIMEOUT_MS, so that is raised, and enforced here instead. */
  async connect(engine: Engine): Promise<void> {
    const { holdTimeoutMs } = await this.host.send(engine, 'connect', { isInteractive: this.isInteractive })
    if (!holdTimeoutMs || this.#originalTimeoutMs || !this.seesRequests) return
    const timeoutMs = Number(await engine.env.get('API_TIMEOUT_MS'))
    await engine.env.set('API_TIMEOUT_MS', String(holdTimeoutMs))
    this.#originalTimeoutMs = timeoutMs > 0 && timeoutMs !== holdTimeoutMs ? timeoutMs : DEFAULT_REQUEST_TIMEOUT_MS
  }

  async interceptRequest(
    engine: Engine,
    request: HttpRequest,
    send: () => Promise<FetchResult>,
    signal: AbortSignal,
  ): Promise<FetchResult> {
    this.seesRequests = true
    const { summary, agent } = summarizeRequest(request)
    for (;;) {
      const id = this.host.createId()
      const settlements = await this.requests.takeSettlements(
        engine,
        (open) => agent !== undefined && open.agent === agent,
      )
      const canWait = this.#originalTimeoutMs !== undefined
      const refusal = await this.host.requestAdmission(engine, { ...summary, id, canWait, settlements }, signal)
      if (refusal) return { deny: refusal }

      this.requests.add(engine, id, agent)
      const result = await this.#sendWithTimeout(engine, send).catch(async (error: unknown) => {
        await this.#report(engine, id, 0, {})
        throw error
      })
      const { status = 0, headers = {} } = result.value ?? {}
      const shouldRetry = await this.#report(
        engine,
        id,
        status,
        pickLimitHeaders(headers),
        headers['anthropic-organization-id'],
      )
      if (!shouldRetry || !canWait) return result
    }
  }

  /** For when `http.fetch` is withheld. It sees no retry or side request, and only the account-wide windows. */
  async *interceptStep(engine: Engine, step: Step, send: () => StepStream, signal: AbortSignal): StepStream {
    const id = this.host.createId()
    const isFast = (await engine.settings.read()).fastMode === true
    const settlements = await this.requests.takeSettlements(engine, () => false)
    const refusal = await this.host.requestAdmission(
      engine,
      { model: step.model, isFast, id, canWait: true, settlements },
      signal,
    )
    if (refusal) return yield* answerStep(step, refusal)

    const agent = step.agentId ?? MAIN_THREAD
    this.requests.add(engine, id, agent)
    let isServed = false
    try {
      const result = yield* send()
      isServed = Boolean(result.usage)
      return result
    } finally {
      await this.#report(engine, id, isServed ? 200 : 0, isServed ? toLimitHeaders(await engine.session.usage()) : {})
      await this.requests.settle(engine, (open) => open.agent === agent).catch(() => {})
    }
  }

  /** Resolves with whether to send the request again. If the host is gone, the next admission fails. */
  async #report(
    engine: Engine,
    id: string,
    status: number,
    headers: Record<string, string>,
    organization?: string,
  ): Promise<boolean> {
    if (status === 200) this.requests.recordHeaders(id)
    else this.requests.remove(id)
    const reply = await this.host.send(engine, 'response', { id, status, headers, organization }).catch(() => undefined)
    return reply?.shouldRetry === true
  }

  async #sendWithTimeout(engine: Engine, send: () => Promise<FetchResult>): Promise<FetchResult> {
    const timeoutMs = this.#originalTimeoutMs
    if (timeoutMs === undefined) return send()
    let timer: { cancel(): void } | undefined
    // The CLI retries this status, as it does a timeout of its own.
    const value = { status: 408, ok: false, headers: {}, text: `The request timed out after ${timeoutMs} ms.` }
    const timeout = new Promise<FetchResult>((resolve) => {
      timer = engine.clock.after(timeoutMs, () => resolve({ value }))
    })
    return Promise.race([send(), timeout]).finally(() => timer?.cancel())
  }
}
