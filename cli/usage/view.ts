import type { AccountUsage, UsageByLabel } from '../../src/account/public-types.js'
import type { SharedAccount } from '../../src/account/shared-account.js'
import { evaluateBudget, getPaceLimit } from '../../src/usage/budget.js'
import type { Budget, BudgetState } from '../../src/usage/budget-types.js'
import { parseBudget } from '../../src/usage/parse-budget.js'
import type { BucketName } from '../../src/usage/types.js'
import { describeCauses } from '../../src/usage/violations.js'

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
  const budgetCause = describeCauses(evaluateBudget(account.getView(), limits)) || undefined
  return { ...view, budget: account.check(budget), budgetCause, paceLimits: Object.fromEntries(paceLimits) }
}
