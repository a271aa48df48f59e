// Rewrites the messages in which the CLI reports work that the budget cut short.
import type { Refusal } from '../../budget/admission.js'
import { type Fields, toRecord } from '../../sdk/fields.js'

function addNumbers(earlier: unknown, later: unknown): unknown {
  if (typeof earlier === 'number' && typeof later === 'number') return earlier + later
  if (Array.isArray(earlier) && Array.isArray(later)) return [...earlier, ...later]
  if (typeof later !== 'object' || later === null) return later
  return Object.fromEntries(
    Object.entries(later).map(([key, value]) => [key, addNumbers(toRecord(earlier)[key], value)]),
  )
}

/** Adds the per-turn totals of `earlier` to `result`. The cost and `modelUsage` are per session already. */
export function addResultTotals(earlier: Fields | undefined, result: Fields): Fields {
  if (!earlier) return result
  const keys = ['usage', 'num_turns', 'duration_ms', 'permission_denials'].filter((key) => key in result)
  return { ...result, ...Object.fromEntries(keys.map((key) => [key, addNumbers(earlier[key], result[key])])) }
}

function toErrorResult({ result: _text, ...rest }: Fields, subtype: string, message: string): Fields {
  return { ...rest, subtype, is_error: true, errors: [message] }
}

export function toStoppedResult(result: Fields, { message, state }: Refusal, summary?: unknown): Fields {
  const stop = typeof summary === 'string' ? { ...state, summary } : state
  return { ...toErrorResult(result, 'error_plan_budget', message), budget_stop: stop }
}

export function toMaxTurnsResult(result: Fields, maxTurns: number): Fields {
  const message = `Reached maximum number of turns (${maxTurns})`
  return { ...toErrorResult(result, 'error_max_turns', message), terminal_reason: 'max_turns' }
}

export const describeStoppedSubagent = ({ message }: Refusal): string =>
  `This subagent was stopped before it finished its task. ${message}`

/** Marks the tool result of a stopped subagent, which older CLIs report as completed. */
export function toStoppedToolResult(message: Fields, toolUseId: unknown, refusal: Refusal): Fields {
  const body = toRecord(message.message)
  const text = describeStoppedSubagent(refusal)
  const markBlock = (block: Fields): Fields =>
    block.tool_use_id === toolUseId ? { ...block, is_error: true, content: text } : block
  return {
    ...message,
    message: { ...body, content: (body.content as Fields[]).map(markBlock) },
    tool_use_result: `Error: ${text}`,
  }
}
