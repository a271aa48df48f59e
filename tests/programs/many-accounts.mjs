// One query for each environment in the file that the argument names, all at once.
import { readFileSync } from 'node:fs'
import { query } from '@anthropic-ai/claude-agent-sdk'

const countListeners = () => process.eventNames().reduce((sum, name) => sum + process.listenerCount(name), 0)
const timers = new Set()
const { setTimeout: set, clearTimeout: clear } = globalThis
// The library's timers check the clock once a minute.
globalThis.setTimeout = (callback, delay, ...rest) => {
  const timer = set(callback, delay, ...rest)
  if (delay === 60_000 && new Error().stack.includes('runtime.mjs')) timers.add(timer)
  return timer
}
globalThis.clearTimeout = (timer) => {
  timers.delete(timer)
  clear(timer)
}

let mostTimers = 0
async function collectPercents(env) {
  const q = query({ prompt: 'Go on.', options: { env, cwd: env.HOME, settingSources: [] } })
  const percents = new Set()
  q.sessionUsage.onChange(({ rateLimits }) => percents.add(rateLimits[0].percentUsed))
  for await (const { rate_limits: limits, rate_limit_info: info } of q) {
    if (limits) percents.add(limits.five_hour.used_percentage)
    if (info) percents.add(Math.round(info.buckets.five_hour.utilization * 100))
    mostTimers = Math.max(mostTimers, timers.size)
  }
  return [...percents]
}

const [first, ...others] = JSON.parse(readFileSync(process.argv[2], 'utf8'))
// The SDK adds a listener or two of its own, once.
await collectPercents(first)
const listenersBefore = countListeners()
const percents = await Promise.all(others.map(collectPercents))
const addedListeners = countListeners() - listenersBefore
console.log(JSON.stringify({ percents, hadTimers: mostTimers > 0, timersLeft: timers.size, addedListeners }))
