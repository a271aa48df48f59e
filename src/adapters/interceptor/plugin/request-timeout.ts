import { MAX_HOLD_MS } from '../../../budget/wait-allowance.js'
import type { Engine, FetchResult } from './engine.js'

const DEFAULT_TIMEOUT_MS = 600_000
const DEFAULT_RETRY_COUNT = 10

/**
 * A wait inside `http.fetch` counts against API_TIMEOUT_MS, so that is raised by `MAX_HOLD_MS` and enforced here
 * instead. A session in a tool inherits the raised value, and so can tell the original.
 */
export class RequestTimeout {
  #original: { timeoutMs: number; retryCount: number } | undefined

  get isRaised(): boolean {
    return this.#original !== undefined
  }

  /** The CLI does not retry a response that a plugin made, so the plugin retries a timeout itself. */
  get retryCount(): number {
    return this.#original?.retryCount ?? 0
  }

  async raise(engine: Engine): Promise<void> {
    if (this.#original) return
    const timeoutMs = Number(await engine.env.get('API_TIMEOUT_MS')) % MAX_HOLD_MS || DEFAULT_TIMEOUT_MS
    const retryCount = Number.parseInt((await engine.env.get('CLAUDE_CODE_MAX_RETRIES')) ?? '', 10)
    await engine.env.set('API_TIMEOUT_MS', String(MAX_HOLD_MS + timeoutMs))
    this.#original = { timeoutMs, retryCount: retryCount >= 0 ? retryCount : DEFAULT_RETRY_COUNT }
  }

  /** Resolves with undefined if the response's headers do not arrive in time. */
  async send(engine: Engine, send: () => Promise<FetchResult>): Promise<FetchResult | undefined> {
    const timeoutMs = this.#original?.timeoutMs
    if (timeoutMs === undefined) return send()
    let timer: { cancel(): void } | undefined
    const timeout = new Promise<undefined>((resolve) => {
      timer = engine.clock.after(timeoutMs, () => resolve(undefined))
    })
    return Promise.race([send(), timeout]).finally(() => timer?.cancel())
  }

  createError(): FetchResult {
    const text = `The request timed out after ${this.#original?.timeoutMs} ms.`
    return { value: { status: 408, ok: false, headers: {}, text } }
  }
}
