// A host with the usage pattern that its argument names. It prints what it got, and never calls exit().
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { query, startup } from '@anthropic-ai/claude-agent-sdk'

async function getOutcome(q, onMessage) {
  const outcome = {}
  for await (const message of q) {
    onMessage?.(message)
    if (message.subtype === 'init') outcome.model = message.model
    if (message.type === 'rate_limits_snapshot') outcome.percent = message.rate_limits.five_hour.used_percentage
    if (message.type === 'result') outcome.result = message.subtype
  }
  return outcome
}
const runQuery = (options, onMessage) => getOutcome(query({ prompt: 'Go on.', options }), onMessage)

const HABITS = {
  'finds cli.js beside the entry': () => {
    const entry = createRequire(import.meta.url).resolve('@anthropic-ai/claude-agent-sdk')
    return runQuery({ settingSources: [], pathToClaudeCodeExecutable: join(dirname(entry), 'cli.js') })
  },
  'fakes timers in mid-query': async () => {
    const real = { setTimeout, clearTimeout }
    const outcome = await runQuery({ settingSources: [] }, ({ type }) => {
      if (type === 'rate_limits_snapshot') Object.assign(globalThis, { setTimeout: () => 1, clearTimeout() {} })
    })
    Object.assign(globalThis, real)
    return outcome
  },
  // The stock SDK reads only some options from a prototype: `settings`, but not `model` itself.
  'inherits its model': () => {
    const inherited = { model: 'claude-opus-4-5', settings: { model: 'claude-haiku-4-5' } }
    return runQuery(Object.assign(Object.create(inherited), { settingSources: [], env: { ...process.env } }))
  },
  'resumes from a store in startup()': async () => {
    const entries = []
    const sessionStore = { append: async (_key, more) => void entries.push(...more), load: async () => entries }
    let resume
    await runQuery({ settingSources: [], sessionStore }, (message) => {
      resume = message.session_id
    })
    return getOutcome((await startup({ options: { settingSources: [], sessionStore, resume } })).query('Go on.'))
  },
}
console.log(JSON.stringify(await HABITS[process.argv[2]]()))
