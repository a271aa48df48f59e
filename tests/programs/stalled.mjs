// Calls next() only after the window of its one turn has reset.
import { PassThrough } from 'node:stream'
import { query } from '@anthropic-ai/claude-agent-sdk'

const prompts = new PassThrough({ objectMode: true })
prompts.write({ type: 'user', message: { role: 'user', content: 'Go on.' }, parent_tool_use_id: null })
const q = query({ prompt: prompts, options: { settingSources: [] } })
const changes = []
await new Promise((resolve) => {
  q.sessionUsage.onChange(({ cause, rateLimits }) => {
    changes.push([cause, ...rateLimits.map((window) => window.percentUsed)])
    if (cause === 'reset') resolve()
  })
})
const windows = q.sessionUsage.current().rateLimits
prompts.end()
const messages = []
for await (const { type, rate_limits: limits } of q) {
  if (limits) messages.push(limits.five_hour?.used_percentage ?? 'none')
  else if (type === 'assistant' || type === 'result') messages.push(type)
}
console.log(JSON.stringify({ changes, windows, messages }))
