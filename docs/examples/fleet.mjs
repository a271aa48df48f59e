// An overnight runner: node fleet.mjs "<task>" "<task>" …   Several copies can share the account.
import { openAccount, query } from 'agent-sdk-rate-limits'

const account = await openAccount('work')
const pacing = { maxPercent: 90, maxAheadOfPace: { seven_day: 5 }, whenSpent: 'wait' }
const tasks = process.argv.slice(2)

async function runWorker() {
  while (tasks.length > 0 && (await account.waitForBudget(pacing)).state !== 'spent') {
    const prompt = tasks.shift()
    if (prompt === undefined) return
    const rateLimits = { account, budget: { ...pacing, maxRunPercent: 10 }, label: prompt.slice(0, 200) }
    for await (const message of query({ prompt, options: { rateLimits } })) {
      if (message.type !== 'result') continue
      console.log(`${prompt}: ${message.budget_stop ? message.errors[0] : message.subtype}`)
      if (message.budget_stop) process.exitCode = 75
    }
  }
}

await Promise.all([runWorker(), runWorker(), runWorker()])
for (const prompt of tasks) console.log(`${prompt}: not started`)
if (tasks.length > 0) process.exitCode = 75
for (const [window, { labels }] of Object.entries(account.getUsageByLabel())) console.log(window, labels)
