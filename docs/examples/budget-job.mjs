// For cron: node budget-job.mjs "<task>". Exits 75 when the budget is spent, and goes on from there at the next run.
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { openAccount, query } from 'agent-sdk-rate-limits'

const resume = existsSync('.session') ? readFileSync('.session', 'utf8') : undefined
const rateLimits = { account: await openAccount('work'), budget: { maxPercent: { five_hour: 90, seven_day: 70 } } }
for await (const message of query({ prompt: process.argv[2], options: { resume, rateLimits } })) {
  if (message.type !== 'result') continue
  console.log(message.subtype === 'success' ? message.result : message.errors[0])
  const isStopped = message.subtype === 'error_plan_budget'
  process.exitCode = isStopped ? 75 : Number(message.is_error)
  if (!isStopped) rmSync('.session', { force: true })
  else if (message.num_turns > 0) writeFileSync('.session', message.session_id)
}
