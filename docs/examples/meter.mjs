// An editor's meter: node meter.mjs "<prompt>" …   It shows usage before the first token, and follows other processes.
import { openAccount, pace, query } from 'agent-sdk-rate-limits'

/** @param {string} time */
const getMinutesLeft = (time) => `${Math.round((Date.parse(time) - Date.now()) / 60_000)} min`

/** @param {ReturnType<typeof account.current>} usage */
function draw({ rateLimits }) {
  for (const window of rateLimits) {
    const bar = '#'.repeat(Math.min(Math.ceil(window.percentUsed / 5), 20)).padEnd(20, '.')
    const runsOutAt = pace(window)?.runsOutAt
    const warning = runsOutAt ? `, runs out in ${getMinutesLeft(runsOutAt)}` : ''
    console.log(`${window.kind} ${bar} ${window.percentUsed}%, resets in ${getMinutesLeft(window.resetsAt)}${warning}`)
  }
}

const account = await openAccount('work')
draw(account.current())
account.onChange(draw)

for (const prompt of process.argv.slice(2)) {
  for await (const message of query({ prompt, options: { rateLimits: { account } } })) {
    if (message.type === 'result' && message.is_error) process.exitCode = 1
  }
}
