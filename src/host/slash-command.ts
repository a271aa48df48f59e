// `/plan-budget`, and `/plan-budget continue`.

import type { Gate } from '../adapters/interceptor/adapter.js'
import type { Messages } from '../adapters/interceptor/protocol.js'
import { toPrintable } from '../base/text.js'
import { formatClockTime } from '../base/time-format.js'
import { getPaceLimit } from '../limits/percent-limits.js'
import { getWindowLengthMs } from '../usage/pace.js'
import { getWindowId } from '../usage/reading.js'

const USAGE = 'Use /plan-budget to show the budget, or /plan-budget continue to go past its percent limits.'

function describeGate({ controller, client }: Gate): string[] {
  const { account, clock } = client
  const [{ limits, budget }, runUsage, nowMs] = [controller, controller.costs.getRunUsage(), clock.now()]
  const windows = account.current().rateLimits.map(({ kind, percentUsed, resetsAt }) => {
    const [id, resetsAtMs] = [getWindowId(kind), Date.parse(resetsAt)]
    const [paceLimit, runLimit] = [
      limits && getPaceLimit(kind, resetsAtMs, limits, nowMs),
      limits?.maxRunPercent.get(id),
    ]
    const parts = [
      `${kind}: ${percentUsed}%`,
      `limit ${limits?.maxPercent.get(id) ?? 100}%`,
      paceLimit !== undefined && `pace limit ${Math.floor(paceLimit)}%`,
      `resets ${formatClockTime(resetsAtMs, nowMs)}`,
      `${(runUsage[id] ?? 0).toFixed(1)}${runLimit === undefined ? '' : ` of ${runLimit}`} points in this run`,
    ]
    return parts.filter(Boolean).join(', ')
  })
  const { message } = controller.getPause() ?? controller.findRefusal() ?? {}
  const policy = `${limits?.whenSpent === 'wait' ? 'Waits' : 'Stops'} at a limit. Paid overage is ${limits?.allowOverage ? '' : 'not '}allowed.`
  return [
    `Account "${toPrintable(account.name)}"`,
    ...(windows.length > 0 ? windows : ['No live reading yet.']),
    ...(budget?.liftedUntilMs
      ? [`The percent limits are lifted for this session until ${formatClockTime(budget.liftedUntilMs, nowMs)}.`]
      : []),
    message ?? policy,
  ]
}

/** Until the last of the spent windows resets or, if none is spent, the first window. */
function liftLimits({ controller, client }: Gate): void {
  const { windows = [] } = (controller.getPause() ?? controller.findRefusal())?.state ?? {}
  const { rateLimits } = client.account.current()
  const listResets = (kinds?: string[]): number[] =>
    rateLimits.flatMap(({ kind, resetsAt }) => (!kinds || kinds.includes(kind) ? Date.parse(resetsAt) : []))
  const fallbackMs = Math.min(
    ...listResets(),
    rateLimits.length > 0 ? Number.POSITIVE_INFINITY : client.clock.now() + getWindowLengthMs('five_hour'),
  )
  controller.budget?.lift(Math.max(fallbackMs, ...listResets(windows)))
}

export async function runSlashCommand(
  gates: readonly Gate[],
  { args, isFromPerson }: Messages['command']['request'],
): Promise<string> {
  const action = args.trim().toLowerCase()
  if (action !== '' && action !== 'continue') return USAGE
  if (action && !isFromPerson) return 'Only the person at this session can lift its limits.'
  await Promise.all(gates.map(({ client }) => client.sync().then(() => client.savedBudget?.load())))
  if (action) for (const gate of gates) liftLimits(gate)
  // A request that was waiting reacts to the change first.
  await new Promise(setImmediate)
  return gates.flatMap(describeGate).join('\n') || 'No budget applies to this session.'
}
