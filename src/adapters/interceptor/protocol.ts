// The messages between the interceptor plugin, which runs in the CLI, and its host. Each is one HTTP exchange.

/**
 * `command`: under `run`, where nothing else enforces the budget. `budget`: by import, where the SDK hooks do until
 * the plugin has reached its host. `observe`: no budget, so no error may stop a request.
 */
export type PluginMode = 'command' | 'budget' | 'observe'

/** The plugin creates `failureFile` if it ends a turn without having reached its host. */
export type PluginConfig = { mode: PluginMode; url: string; socketPath?: string; token: string; failureFile: string }

/** A response has ended. Without `costUsd` the predicted cost counts. */
export type Settlement = { id: string; isServed: boolean; costUsd?: number }

export type RequestSummary = { model: string; isFast: boolean; sizeBytes?: number; otherPayer?: string }

export type Messages = {
  /** Sent at each turn. With `holdTimeoutMs`, the plugin raises the CLI's request timeout so that it can wait. */
  connect: { request: { isInteractive: boolean }; reply: { holdTimeoutMs?: number } }
  /** Repeated with the same `id` while the reply is `pending`. `shownMessage` is that of the last reply. */
  admit: {
    request: RequestSummary & { id: string; canWait: boolean; settlements: Settlement[]; shownMessage?: string }
    reply: { type: 'admitted' } | { type: 'refused'; message: string } | { type: 'pending'; message?: string }
  }
  /** `headers` are the unified limit headers without their prefix. */
  response: {
    request: { id: string; status: number; headers: Record<string, string>; organization?: string }
    reply: { shouldRetry: boolean }
  }
  /** Also the heartbeat for `openIds`. */
  settle: { request: { settlements: Settlement[]; openIds: string[] }; reply: object }
}

export type MessageType = keyof Messages

export const PLUGIN_NAME = 'agent-sdk-rate-limits-interceptor'
export const HEARTBEAT_INTERVAL_MS = 5000
/** Under the CLI's limit of ten minutes for one call. */
export const LONG_POLL_MS = 240_000
