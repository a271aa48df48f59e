import {
  LONG_POLL_MS,
  type Messages,
  type MessageType,
  type PluginConfig,
  type RequestSummary,
  type Settlement,
} from '../protocol.js'
import type { Engine } from './engine.js'

/** Sends the plugin's messages to its host. Each call takes the calling hook's `$`, whose time limit it suspends. */
export class HostClient {
  readonly #config: PluginConfig
  readonly #prefix = Math.random().toString(36).slice(2)
  #count = 0
  #hasConnected = false

  constructor(config: PluginConfig) {
    this.#config = config
  }

  /** Whether a request must be refused if the host cannot be reached. */
  get failsClosed(): boolean {
    return this.#config.mode === 'command' || (this.#config.mode === 'budget' && this.#hasConnected)
  }

  /** The CLI reports a turn that a step ends as a success, so the host must learn of the failure to exit with 75. */
  async recordUnreachable(engine: Engine): Promise<void> {
    if (!this.#hasConnected) await engine.fs.write(this.#config.failureFile, '').catch(() => {})
  }

  createId(): string {
    return `${this.#prefix}-${this.#count++}`
  }

  async send<Type extends MessageType>(
    engine: Engine,
    type: Type,
    message: Messages[Type]['request'],
  ): Promise<Messages[Type]['reply']> {
    const { url, socketPath, token } = this.#config
    const init = {
      method: 'POST',
      socketPath,
      headers: { 'x-token': token },
      body: JSON.stringify(message),
      timeoutMs: 2 * LONG_POLL_MS,
    }
    const response = await engine.http.fetch(`${url}/${type}`, init)
    if (!response.ok) throw new Error(`the host replied with status ${response.status}`)
    this.#hasConnected = true
    return JSON.parse(response.text)
  }

  /** Resolves with the reason for a refusal, or undefined once the request may begin. Shows why it is waiting. */
  async requestAdmission(
    engine: Engine,
    request: RequestSummary & { id: string; canWait: boolean; settlements: Settlement[] },
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const cancel = (): void => {
      const settlements = [{ id: request.id, isServed: false }]
      this.send(engine, 'settle', { settlements, openIds: [] }).catch(() => {})
    }
    signal.addEventListener('abort', cancel)
    let shownMessage: string | undefined
    try {
      let reply = await this.send(engine, 'admit', request)
      while (reply.type === 'pending' && !signal.aborted) {
        if (reply.message !== shownMessage) engine.ui.status(reply.message)
        shownMessage = reply.message
        reply = await this.send(engine, 'admit', { ...request, settlements: [], shownMessage })
      }
      if (signal.aborted) return 'The request was cancelled.'
      return reply.type === 'refused' ? reply.message : undefined
    } finally {
      signal.removeEventListener('abort', cancel)
      if (shownMessage) engine.ui.status(undefined)
    }
  }
}
