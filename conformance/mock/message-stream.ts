import { randomUUID } from 'node:crypto'
import type { ScriptedResponse, TokenCounts } from '../fixture/schema.js'

type Block = { type: 'text'; text: string } | { type: 'tool_use'; id: string; name: string; input: unknown }

const DELTAS_PER_WRITE = 500

/** Put in a subagent's prompt, to distinguish its requests from the main thread's. */
export const createAgentMarker = (name: string): string => `[mock agent ${name}]`
export const AGENT_MARKER: RegExp = /\[mock agent ([\w-]+)\]/

const createId = (prefix: string): string => `${prefix}_${randomUUID().replaceAll('-', '')}`
const formatEvent = (type: string, fields: object = {}): string =>
  `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`

function createBlocks(response: ScriptedResponse): Block[] {
  const subagentCalls = (response.subagents ?? []).map(({ name, background = false }) => ({
    name: 'Agent',
    input: {
      description: name,
      prompt: createAgentMarker(name),
      subagent_type: 'general-purpose',
      run_in_background: background,
    },
  }))
  return [
    { type: 'text', text: response.text ?? 'Done.' },
    ...[...(response.tools ?? []), ...subagentCalls].map(
      (call): Block => ({ type: 'tool_use', id: createId('toolu'), ...call }),
    ),
  ]
}

export function countTokens({ tokens }: ScriptedResponse): Required<TokenCounts> {
  return { input: 100, cacheRead: 0, cacheWrite: 0, output: 10, ...tokens }
}

/** Returns the Messages API's response to a request that does not stream. */
export function createMessage(response: ScriptedResponse, model: string) {
  const [content, tokens] = [createBlocks(response), countTokens(response)]
  return {
    id: createId('msg'),
    type: 'message',
    role: 'assistant',
    model,
    content,
    stop_reason: response.stopReason ?? (content.length > 1 ? 'tool_use' : 'end_turn'),
    stop_sequence: null,
    usage: {
      input_tokens: tokens.input,
      cache_read_input_tokens: tokens.cacheRead,
      cache_creation_input_tokens: tokens.cacheWrite,
      output_tokens: tokens.output,
    },
  }
}

/** Yields the same response as server-sent events. `hold` runs after the content and before the end. */
export async function* streamMessageEvents(
  response: ScriptedResponse,
  model: string,
  hold: () => Promise<void>,
): AsyncGenerator<string> {
  const message = createMessage(response, model)
  yield formatEvent('message_start', { message: { ...message, content: [], stop_reason: null } })
  for (const [index, block] of message.content.entries()) {
    if (block.type === 'text') {
      yield formatEvent('content_block_start', { index, content_block: { ...block, text: '' } })
      const delta = formatEvent('content_block_delta', { index, delta: { type: 'text_delta', text: block.text } })
      for (let left = response.chunks ?? 1; left > 0; left -= DELTAS_PER_WRITE) {
        yield delta.repeat(Math.min(left, DELTAS_PER_WRITE))
      }
    } else {
      const delta = { type: 'input_json_delta', partial_json: JSON.stringify(block.input) }
      yield formatEvent('content_block_start', { index, content_block: { ...block, input: {} } })
      yield formatEvent('content_block_delta', { index, delta })
    }
    yield formatEvent('content_block_stop', { index })
  }
  await hold()
  yield formatEvent('message_delta', {
    delta: { stop_reason: message.stop_reason, stop_sequence: null },
    usage: message.usage,
  })
  yield formatEvent('message_stop')
}
