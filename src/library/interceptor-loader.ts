import { type Gate, InterceptorAdapter, type InterceptorOptions } from '../adapters/interceptor/adapter.js'
import { type Channel, openChannel } from '../adapters/interceptor/channel.js'
import { QUERY_PLUGIN_NAME } from '../adapters/interceptor/protocol.js'
import type { SdkEvent } from '../sdk/events.js'
import { type Fields, toRecord } from '../sdk/fields.js'
import { wrapMethod } from '../sdk/query.js'

function removePlugin(holder: Fields): Fields {
  const { plugins } = holder
  return Array.isArray(plugins)
    ? { ...holder, plugins: plugins.filter((plugin) => toRecord(plugin).name !== QUERY_PLUGIN_NAME) }
    : holder
}

/** Loads the interceptor into one query's CLI, and hides it from the query's consumer. */
export class InterceptorLoader {
  /** Resolves once the CLI has loaded or refused the plugin. Never rejects. */
  readonly ready: Promise<void>
  readonly #adapter: InterceptorAdapter
  readonly #channel: Channel
  /** Loading a plugin causes one `ui_invalidate` message. */
  #expectsInvalidation = true

  /** `reloadPlugins` is used because the `plugins` option ends the session where a policy forbids such plugins. */
  constructor(query: Fields, gate: Gate, canWait: boolean, options: InterceptorOptions) {
    this.#adapter = new InterceptorAdapter([gate], options)
    this.#channel = openChannel(
      { mode: gate.controller.budget ? 'budget' : 'observe', canWait },
      this.#adapter.handleMessage,
    )
    const reloadPlugins = (query.reloadPlugins as (options: object) => Promise<unknown>).bind(query)
    const load = async (): Promise<void> => {
      if (!this.#channel.isWritten) await this.#channel.ready
      await reloadPlugins({ addPlugins: [{ type: 'local', path: this.#channel.directory }] })
    }
    this.#channel.ready.catch(() => {})
    this.ready = load().catch(() => {
      this.#expectsInvalidation = false
    })
    wrapMethod(query, 'reloadPlugins', async (stock, options) => removePlugin(toRecord(await stock(options))))
  }

  get directory(): string {
    return this.#channel.directory
  }

  /** Returns the message as the stock SDK would deliver it, or undefined if the plugin caused it. */
  filterMessage({ type }: SdkEvent, message: Fields): Fields | undefined {
    if (type === 'ui_invalidate' && this.#expectsInvalidation) {
      this.#expectsInvalidation = false
      return undefined
    }
    return type === 'init' ? removePlugin(message) : message
  }

  close(): void {
    this.#adapter.close()
    this.#channel.close()
  }
}
