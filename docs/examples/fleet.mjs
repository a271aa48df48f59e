// An overnight runner: node fleet.mjs "<task>" "<task>" …   Several copies can share the account.
import { openAccount, query } from 'agent-sdk-rate-limits'

const account = await openAccount('work')
/** @type {import('agent-sdk-rate-limits').Budget} */
const pacing = { maxPercent: 90, maxAheadOfPace: { seven_day: 5 }, whenSpent: 'wait' }
const tasks = process.argv.slice(2)

async function runWorker() {
  while (tasks.length > 0 && (await account.waitForBudget(pacing)).state !== 'spent') {
    const prompt = tasks.shift()
    if (prompt === undefined) return
    const rateLimits = { account, budget: { ...pacing, maxRunPercent: 10, wrapUp: true }, label: prompt.slice(0, 200) }
    for await (const message of query({ prompt, options: { rateLimits } })) {
      if (message.type !== 'result') continue
      const isStopped = message.subtype === 'error_plan_budget'
      console.log(`${prompt}: ${isStopped ? message.errors[0] : message.subtype}`)
      const summary = isStopped ? message.budget_stop.summary : message.subtype === 'success' && message.result
      if (summary) console.log(summary.replace(/^/gm, '  '))
      if (isStopped) process.exitCode = 75
    }
  }
}

await Promise.all([runWorker(), runWorker(), runWorker()])
for (const prompt of tasks) console.log(`${prompt}: not started`)
if (tasks.length > 0) process.exitCode = 75
for (const [window, usage] of Object.entries(account.getUsageByLabel())) console.log(window, usage?.labels)
