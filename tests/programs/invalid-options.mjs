// Prints what each invalid call throws, and how many CLIs were started.
import { query as patched } from '@anthropic-ai/claude-agent-sdk'
import { query } from 'agent-sdk-rate-limits'

let spawned = 0
function captureError(startProcess, rateLimits, more) {
  try {
    startProcess({ prompt: 'Go.', options: { rateLimits, spawnClaudeCodeProcess: () => spawned++, ...more } })
  } catch (error) {
    return error.message
  }
}

const budgets = [
  { maxPercentage: 90 },
  { maxPercent: { weekly: 90 } },
  { maxPercent: 0.9 },
  { maxPercent: { five_hour: '90' } },
  { whenSpent: 'pause' },
  { maxWaitMs: -1 },
  90,
]
const messages = [
  ...[{ account: {} }, { budget: {} }].map((options) => captureError(patched, options)),
  ...[{ budgett: {} }, { snapshots: 'no' }, { account: Promise.resolve() }].map((options) =>
    captureError(query, options),
  ),
  ...budgets.map((budget) => captureError(query, { budget })),
  captureError(query, { budget: {} }, { promptSuggestions: true }),
  captureError(query, { budget: {} }, { extraArgs: { bare: null } }),
  captureError(query, { budget: { maxPercent: { seven_day_opsu: 80 } } }),
  captureError(query, { budget: { maxRunPercent: '10' } }),
  captureError(query, { label: 'x'.repeat(201) }),
]
console.log(JSON.stringify({ messages, spawned }))
