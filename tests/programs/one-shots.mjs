// As many one-shot queries on the account "work" as its argument says, or one refresh. It never closes the account.
import { PassThrough } from 'node:stream'
import { openAccount, query } from 'agent-sdk-rate-limits'

const { REDIS_URL: url, CLOCK_AHEAD_MS = 0 } = process.env
const { now } = Date
Date.now = () => now() + Number(CLOCK_AHEAD_MS)
const client = url && (await (await import('redis')).createClient({ url }).connect())
const account = await openAccount('work', {
  store: client && (await import('agent-sdk-rate-limits/redis')).redisStore(client),
})
const options = { settingSources: [], rateLimits: { account } }
const report = { alerts: 0, results: [], snapshots: [], warnings: [] }
account.onThreshold(90, () => report.alerts++)
process.on('warning', ({ message }) => report.warnings.push(message))

if (process.argv[2] === 'refresh') {
  const q = query({ prompt: new PassThrough({ objectMode: true }), options })
  report.refresh = await q.sessionUsage.refresh()
  q.close()
}
for (let left = Number(process.argv[2] ?? 1); left > 0; left--) {
  const q = query({ prompt: 'A secret prompt.', options })
  report.before ??= q.sessionUsage.current().rateLimits[0]?.percentUsed
  for await (const message of q) {
    if (message.type === 'rate_limits_snapshot') report.snapshots.push(Object.keys(message.rate_limits))
    if (message.type === 'result') report.results.push(message.subtype)
  }
}
report.after = account.current().rateLimits[0]?.percentUsed
console.log(JSON.stringify(report))
// Whatever is not stored by now is lost.
if (process.env.EXIT_AT_ONCE) process.exit()
if (client) await client.close()
