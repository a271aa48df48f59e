import {
  HOST_FILE_NAME,
  type HostCommand,
  type Message,
  type Messages,
  type MessageType,
  type PluginConfig,
} from '../protocol.js'
import type { Engine } from './engine.js'
import { createSocketTransport, openPipes, spawnSocketHost, type Transport } from './transports.js'

/** A call times out if the process was suspended. The host takes a repeated message as the same one. */
const MAX_ATTEMPT_COUNT = 3

/** Sends the plugin's messages to its host, in order. It starts the host if that is a process of its own. */
export class HostClient {
  /** The arguments and environment for the session's own host. */
  hostOptions: HostCommand = { argv: [] }
  readonly #config: PluginConfig
  #transport: Promise<Transport> | undefined
  #lastNotification: Promise<unknown> = Promise.resolve()
  #callCount = 0
  #hasConnected = false

  constructor(config: PluginConfig) {
    this.#config = config
  }

  /** Whether a request must be refused if the host cannot be reached. */
  get failsClosed(): boolean {
    return this.#config.mode === 'session' || (this.#config.mode === 'budget' && this.#hasConnected)
  }

  /** Starts the host unless it is running. */
  async connect(engine: Engine): Promise<Transport> {
    const current = this.#transport
    const transport = await current?.catch(() => undefined)
    if (transport && !transport.isClosed) return transport
    if (this.#transport === current || !this.#transport) this.#transport = this.#open(engine)
    return this.#transport
  }

  async call<Type extends MessageType>(
    engine: Engine,
    type: Type,
    request: Messages[Type]['request'],
  ): Promise<Messages[Type]['reply']> {
    await this.#lastNotification
    const message = { type, ...request } as Message
    for (let attempt = 1; ; attempt++) {
      const result = await this.connect(engine)
        .then((transport) => transport.send(engine, { callId: ++this.#callCount, message }))
        .catch((error: unknown) => {
          if (attempt === MAX_ATTEMPT_COUNT) throw error
        })
      if (!result) continue
      if (!result.reply) throw new Error(result.error)
      this.#hasConnected = true
      return result.reply as Messages[Type]['reply']
    }
  }

  /** Sends a message that needs no reply. Never rejects: if the host is gone, the next admission fails. */
  notify<Type extends MessageType>(engine: Engine, type: Type, request: Messages[Type]['request']): Promise<unknown> {
    this.#lastNotification = this.#lastNotification
      .then(async () => (await this.#transport)?.send(engine, { message: { type, ...request } as Message }))
      .catch(() => {})
    return this.#lastNotification
  }

  async #open(engine: Engine): Promise<Transport> {
    const config = this.#config
    if (config.mode !== 'session') {
      return 'socketPath' in config.channel
        ? createSocketTransport(config.channel.socketPath)
        : openPipes(engine, config.channel)
    }
    const argv = [
      config.nodePath,
      `${engine.plugin.root}/${HOST_FILE_NAME}`,
      ...(config.isInstalled ? ['--installed'] : []),
    ]
    const command = { ...this.hostOptions, argv: [...argv, ...this.hostOptions.argv] }
    // A TypeError means that this CLI has no such call. Any other error, such as a policy's refusal, stands.
    return openPipes(engine, command).catch((error: unknown) => {
      if (error instanceof TypeError) return spawnSocketHost(engine, command)
      throw error
    })
  }
}
