import type { AccountUsage, UsageByLabel } from '../../src/account/public-types.js'
import type { SharedAccount } from '../../src/account/shared-account.js'
import type { Budget, BudgetState } from '../../src/limits/budget-types.js'
import { evaluateFirstRequest } from '../../src/limits/evaluate.js'
import { parseBudget } from '../../src/limits/parse-budget.js'
import { getPaceLimit } from '../../src/limits/percent-limits.js'
import { describeCauses } from '../../src/limits/violations.js'
import type { BucketName } from '../../src/usage/types.js'

/** Everything that `usage` shows. */
export type View = {
  title: string
  usage: AccountUsage
  nowMs: number
  budget?: BudgetState
  /** Why the budget is spent. */
  budgetCause?: string
  paceLimits?: Partial<Record<BucketName, number>>
  byLabel?: UsageByLabel
  runCounts?: Record<'running' | 'waiting', number>
}

export function createView(account: SharedAccount, budget: Budget | undefined, showsLabels: boolean): View {
  const [usage, nowMs] = [account.current(), account.clock.now()]
  const view = { title: account.name, usage, nowMs, byLabel: showsLabels ? account.getUsageByLabel() : undefined }
  if (!budget) return view
  const limits = parseBudget(budget)
  const paceLimits = usage.rateLimits.map(({ kind, resetsAt }) => [
    kind,
    getPaceLimit(kind, Date.parse(resetsAt), limits, nowMs),
  ])
  const budgetCause = describeCauses(evaluateFirstRequest(account.getView(), limits)) || undefined
  return { ...view, budget: account.check(budget), budgetCause, paceLimits: Object.fromEntries(paceLimits) }
}

/** Returns undefined if the runs cannot be read, which must not hide the usage. */
export async function countLiveRuns({ runLog }: SharedAccount): Promise<View['runCounts']> {
  const runs = await runLog.listLive().catch(() => undefined)
  const count = (state: string): number => runs?.filter((run) => run.state === state).length ?? 0
  return runs && { running: count('running'), waiting: count('waiting') }
}
