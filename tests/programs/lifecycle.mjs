// Uses a query in the way that its argument names, and prints what a consumer could tell. It never calls exit().
import childProcess from 'node:child_process'
import { once } from 'node:events'
import { syncBuiltinESMExports } from 'node:module'
import { PassThrough } from 'node:stream'

const clis = []
const { spawn } = childProcess
childProcess.spawn = (...parameters) => clis[clis.push(spawn(...parameters)) - 1]
syncBuiltinESMExports()
const sdk = await import('@anthropic-ai/claude-agent-sdk')

const trace = []
const isOurs = (message) => message?.type.startsWith('rate_limit')
const outlineMessage = (message) => [message.type, message.subtype].filter(Boolean).join(' ')
const abortController = new AbortController()
const prompts = new PassThrough({ objectMode: true })
prompts.write({ type: 'user', message: { role: 'user', content: 'Go on.' }, parent_tool_use_id: null })
const q = sdk.query({ prompt: prompts, options: { settingSources: [], abortController } })
q.sessionUsage?.onChange(() => {})

async function recordOutcome(name, work) {
  try {
    trace.push(`${name}: ${JSON.stringify(await work())}`)
  } catch (error) {
    trace.push(`${name} threw ${error.constructor === sdk.AbortError ? 'AbortError' : error.name}: ${error.message}`)
  }
}

async function readUntil(type) {
  for (let step = await q.next(); !step.done; step = await q.next()) {
    if (!isOurs(step.value)) trace.push(outlineMessage(step.value))
    if (step.value.type === type) return
  }
}

async function readMessages(onMessage) {
  for await (const message of q) {
    if (isOurs(message)) continue
    trace.push(outlineMessage(message))
    if (message.type === 'result') prompts.end()
    if ((await onMessage?.(message)) === 'break') break
  }
}

const atAssistant = (action) => () => readMessages((message) => message.type === 'assistant' && action())
const afterAssistant = (action) => () => readUntil('assistant').then(action)

const SCENARIOS = {
  'for await': () => readMessages(),
  'overlapping next()': async () => {
    prompts.end()
    const steps = await Promise.all(Array.from({ length: 12 }, () => q.next()))
    const isOrderly = steps.every((step, index) => !steps[index - 1]?.done || step.done)
    return [
      isOrderly,
      ...steps.filter((step) => !step.done && !isOurs(step.value)).map((step) => outlineMessage(step.value)),
    ]
  },
  members: () => {
    const names = new Set()
    for (let it = q; it !== Object.prototype; it = Object.getPrototypeOf(it)) {
      for (const key of Reflect.ownKeys(it)) names.add(String(key))
    }
    names.delete('sessionUsage')
    return readMessages().then(() => [Object.keys(sdk), Object.keys(q), [...names].sort()])
  },
  break: atAssistant(() => 'break'),
  'throw in the loop': atAssistant(() => Promise.reject(new Error('mine'))),
  'return()': afterAssistant(() => q.return('mine')),
  'throw()': afterAssistant(() => q.throw(new Error('mine'))),
  'close()': atAssistant(() => q.close()),
  'close() at once': () => q.close(),
  'close() at init': () =>
    readMessages(async ({ subtype }) => {
      if (subtype !== 'init') return
      q.close()
      // Meanwhile the CLI writes the rest of the turn.
      await once(clis[0], 'close')
    }),
  "the iterator's return() first": async () => [
    await q[Symbol.asyncIterator]().return('mine'),
    (await q.supportedModels()).length > 0,
    q.close(),
  ],
  dispose: afterAssistant(() => q[Symbol.asyncDispose]?.() ?? q.close()),
  abort: atAssistant(() => abortController.abort()),
  'interrupt()': atAssistant(() => q.interrupt()),
  'CLI killed': atAssistant(() => clis[0].kill('SIGKILL')),
}

await recordOutcome('scenario', SCENARIOS[process.argv[2]])
await recordOutcome('the rest', () => readUntil())
await recordOutcome('next()', () => q.next())
const usage = q.sessionUsage && {
  windows: q.sessionUsage.current().rateLimits.map((window) => window.percentUsed),
  refresh: (await q.sessionUsage.refresh()).reason,
}
prompts.end()
process.on('exit', () => console.log(JSON.stringify({ trace, usage })))
