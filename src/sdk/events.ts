import { type Fields, toRecord } from './fields.js'

/** The types that this package handles. `response` is an assistant message from the API, not one that the CLI made. */
export type EventType =
  | 'init'
  | 'response'
  | 'assistant'
  | 'user'
  | 'result'
  | 'stream_event'
  | 'rate_limit_event'
  | 'rate_limits_snapshot'
  | 'agent_sdk_rate_limits_headers'
  | 'compact_boundary'
  | 'conversation_reset'
  | 'api_retry'
  | 'session_state_changed'
  | 'task_started'
  | 'task_updated'
  | 'task_notification'
  | 'background_tasks_changed'
  | 'ui_invalidate'

/** An SDK message. `agent` is the tool call that started its subagent, or undefined on the main thread. */
export type SdkEvent = { type: EventType | undefined; agent: unknown; message: Fields; body: Fields }

export function parseEvent(value: unknown): SdkEvent {
  const message = toRecord(value)
  const body = toRecord(message.message)
  const isResponse = message.type === 'assistant' && body.model !== '<synthetic>'
  const type = isResponse ? 'response' : message.type === 'system' ? message.subtype : message.type
  return { type: type as EventType, agent: message.parent_tool_use_id ?? undefined, message, body }
}
