import type { Fields } from '../../sdk/fields.js'

const METHODS = ['interrupt', 'stopTask', 'mcpServerStatus', 'getSettings', 'applyFlagSettings', 'close'] as const
type Method = (argument?: unknown) => Promise<unknown>

/** Sends control requests that the adapter needs. It binds the SDK's own methods, before any is wrapped. */
export class CliControls {
  readonly #methods: ReadonlyMap<string, Method | undefined>

  constructor(query: Fields) {
    this.#methods = new Map(METHODS.map((name) => [name, (query[name] as Method | undefined)?.bind(query)]))
  }

  /** Resolves with undefined if the request fails or this SDK lacks it. */
  async call(method: (typeof METHODS)[number], argument?: unknown): Promise<unknown> {
    return Promise.resolve(this.#methods.get(method)?.(argument)).catch(() => undefined)
  }

  /** Resolves once the CLI has read everything written before, and we have read everything that it wrote before. */
  async flush(): Promise<void> {
    await this.call('mcpServerStatus')
  }
}
