// One run through the library, as its JSON argument says. It logs each budget state, and prints a report at its exit.
import { existsSync } from 'node:fs'
import { PassThrough } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import * as library from 'agent-sdk-rate-limits'

const {
  prompt = 'Go.',
  prompts,
  queuesAtInit,
  queuesAfterTools,
  endsInput,
  label,
  onSignal,
  uuid,
  failsPrompts,
  entry = 'query',
  name,
  budget,
  hook,
  onWait,
  interruptsFirst,
  ...more
} = JSON.parse(process.argv[2])
const report = {
  results: [],
  budgets: [],
  plans: [],
  types: [],
  toolResults: [],
  tasks: [],
  toolErrors: [],
  hookCalls: 0,
}
async function waitForRelease() {
  while (!existsSync('release')) await sleep(10)
  return {}
}
const HOOKS = {
  held: ['PostToolBatch', waitForRelease],
  insists: ['Stop', async (input) => (input.stop_hook_active ? {} : { decision: 'block', reason: 'Not yet.' })],
}
const [event, callback] = HOOKS[hook] ?? []
const countHookCall = (input) => {
  report.hookCalls++
  return callback(input)
}
const options = {
  settingSources: [],
  model: 'claude-sonnet-4-5',
  allowedTools: ['Agent', 'Bash', 'WebSearch', 'Workflow'],
  abortController: new AbortController(),
  ...(hook && { hooks: { [event]: [{ hooks: [countHookCall] }] } }),
  ...more,
  rateLimits: { account: name && (await library.openAccount(name)), budget, label },
}
const before = JSON.stringify({ ...options, rateLimits: budget })

const stream = new PassThrough({ objectMode: true })
const send = (content) =>
  stream.write({ type: 'user', uuid, message: { role: 'user', content }, parent_tool_use_id: null })
const sendNext = () => (prompts.length > 0 ? send(prompts.shift()) : stream.end())
if (prompts) sendNext()
if (endsInput) stream.end()
const failing = { [Symbol.asyncIterator]: () => ({ next: () => Promise.reject(new Error('no prompts')) }) }
const input = failsPrompts ? failing : prompts ? stream : prompt
const OPENERS = {
  query: () => library.query({ prompt: input, options }),
  startup: async () => (await library.startup({ options })).query(input),
  prewarm: async () => (await library.prewarm({ options })).claim({ prompt: input, options: { cwd: process.cwd() } }),
}
const q = await OPENERS[entry]()

const ON_WAIT = {
  interrupt: () => q.interrupt(),
  close: () => q.close(),
  return: () => q.return(),
  abort: () => options.abortController.abort(),
  raise: () => q.sessionUsage.setBudget({ ...budget, maxPercent: 100 }),
  // As an editor's Escape key would, before the user allows more and sends the next prompt.
  escape: () => Promise.all([q.interrupt(), ON_WAIT.raise()]),
  prompt: sendNext,
}
q.sessionUsage.onChange(({ changed, budget: state }) => {
  if (!changed.includes('budget')) return
  report.budgets.push(state.state)
  console.error(state.state)
  if (state.state === 'waiting') return ON_WAIT[onWait]?.()
})
if (onSignal) {
  process.once(onSignal, async () => {
    await sleep(300)
    report.hasCleanedUp = true
    process.exit(0)
  })
}
process.on('exit', () => console.log(JSON.stringify(report)))

try {
  for await (const message of q) {
    report.types.push(message.subtype ?? message.type)
    report.sessionId ??= message.session_id
    for (const block of message.type === 'user' ? [message.message.content].flat() : []) {
      if (block.type === 'tool_result') report.toolResults.push(block.content)
      if (block.is_error) report.toolErrors.push(block.content)
    }
    if (message.subtype === 'task_notification') report.tasks.push(message.status)
    if (message.subtype === 'init') report.plugins = message.plugins.map((plugin) => plugin.name)
    while (queuesAtInit && message.subtype === 'init' && !stream.writableEnded) sendNext()
    // Late enough for the next request to be in flight, so that the CLI does not add the prompt to this turn.
    if (message.type === 'user' && report.toolResults.length === queuesAfterTools && prompts.length > 0)
      setTimeout(sendNext, 250)
    if (interruptsFirst && message.type === 'assistant' && report.results.length === 0) await q.interrupt()
    if (message.type !== 'result') continue
    report.plans.push(q.sessionUsage.current().plan)
    report.results.push(message)
    if (prompts && !stream.writableEnded) sendNext()
  }
} catch (error) {
  report.thrown = error.message
}
report.isIntact = JSON.stringify({ ...options, rateLimits: budget }) === before
report.current = q.sessionUsage.current()
