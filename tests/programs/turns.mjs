// Takes as many turns as its second argument says. The first is JSON to add to the options.
import { PassThrough } from 'node:stream'
import { query } from '@anthropic-ai/claude-agent-sdk'

const prompts = new PassThrough({ objectMode: true })
let turnsLeft = Number(process.argv[3])
function runTurn() {
  if (turnsLeft-- === 0) prompts.end()
  else prompts.write({ type: 'user', message: { role: 'user', content: 'Go on.' }, parent_tool_use_id: null })
}

runTurn()
for await (const message of query({ prompt: prompts, options: JSON.parse(process.argv[2]) })) {
  if (message.type === 'result') setTimeout(runTurn, 200)
}
