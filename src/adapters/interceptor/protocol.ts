// The messages between the interceptor plugin, which runs in the CLI, and its host.
import type { AdmissionRequest, Settlement } from '../../budget/admission.js'

/** A process that the plugin starts and talks to on pipes. */
export type HostCommand = { argv: string[]; env?: Record<string, string> }

export type PluginConfig =
  /**
   * By import. `budget`: the SDK hooks enforce it until the plugin has reached its host. `observe`: there is no budget,
   * so no error may stop a request. Without `canWait`, another plugin of ours manages the CLI's request timeout.
   */
  | { mode: 'budget' | 'observe'; canWait: boolean; channel: { socketPath: string } | HostCommand }
  /**
   * Under `run` or `enable`, where the session starts its own host with `nodePath` and nothing else enforces the budget.
   * `registersStepEarly` is for CLIs before 2.1.335, in which a hook cannot be added once the guard is known.
   */
  | { mode: 'session'; nodePath: string; isInstalled: boolean; registersStepEarly: boolean }

/** What the budget in force needs of the plugin. */
export type SessionSettings = { mayWait: boolean; wrapsUp: boolean }

/** A subagent's id, or undefined for the main thread. */
type Agent = { agent?: string }

export type Messages = {
  /** With `sessionId`, a turn of the main thread begins, and `note` is for the model. */
  prepare: { request: { sessionId?: string }; reply: SessionSettings & { note?: string } }
  /** Repeated with the same `id` while the reply is `pending`. `shownMessage` is that of the last reply. */
  admit: {
    request: { id: string; request: AdmissionRequest; canWait: boolean; shownMessage?: string }
    reply: SessionSettings &
      ({ type: 'admitted' } | { type: 'refused'; message: string } | { type: 'pending'; message?: string })
  }
  /** `headers` are the unified limit headers without their prefix. Status 0: there was no response. */
  response: {
    request: { id: string; status: number; headers: Record<string, string>; organization?: string; requestId?: string }
    reply: { shouldRetry: boolean }
  }
  /** A response has ended. The CLI names it by `requestId`, if its headers had one. */
  settle: {
    request: Agent & Partial<Settlement> & { id?: string; requestId?: string; planType?: string }
    reply: object
  }
  /** The request will not be sent. */
  cancel: { request: { id: string }; reply: object }
  /** A tool has ended, or one that starts a subagent is about to run. */
  tool: { request: Agent & { startsSubagent: boolean }; reply: { note?: string; denial?: string } }
  /** The reply comes once everything is stored. */
  complete: { request: Agent; reply: object }
  command: { request: { args: string; isFromPerson: boolean }; reply: { text: string } }
}

export type MessageType = keyof Messages
export type Message = { [Type in MessageType]: { type: Type } & Messages[Type]['request'] }[MessageType]

/** One line on a pipe. A message without `callId` gets no reply. */
export type Call = { callId?: number; message: Message }
export type CallResult = { callId: number; reply?: object; error?: string }

export const QUERY_PLUGIN_NAME = 'agent-sdk-rate-limits-interceptor'
export const SESSION_PLUGIN_NAME = 'plan-budget'
export const MARKETPLACE_NAME = 'agent-sdk-rate-limits-local'
export const INSTALLED_PLUGIN_ID = `${SESSION_PLUGIN_NAME}@${MARKETPLACE_NAME}`
export const DISABLE_HINT = `To turn the budget off: claude plugin disable ${INSTALLED_PLUGIN_ID}`
export const HOST_FILE_NAME = 'host.cjs'
/** Before 2.1.333 the CLI ends a plugin's call after 30 s. */
export const LONG_POLL_MS = 20_000
