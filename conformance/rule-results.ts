import type { CheckResult } from './checks/result.js'
import { RULES, type Rule } from './rules.js'

/**
 * `partial`: what the release can show passes, and some checks need more than it has. `unmet`: all do.
 * `gap`: the stock SDK fails, as the baseline says. `closed`: a check passes that was recorded as unsupported.
 */
export type RuleStatus = 'pass' | 'partial' | 'unmet' | 'fail' | 'gap' | 'closed'
export type RuleResult = { rule: Rule; status: RuleStatus; reasons: string[] }

/** In the order in which they decide a rule's status. */
const OUTCOMES = ['fail', 'closed', 'gap', 'pass', 'unmet'] as const

export function getOutcome(check: CheckResult): (typeof OUTCOMES)[number] {
  if (check.status === 'fail') return check.isKnownGap ? 'gap' : 'fail'
  return (check.status === 'pass' ? check.closesGap : check.isMet) ? 'closed' : check.status
}

export const isFailure = ({ status }: RuleResult): boolean => status === 'fail' || status === 'closed'

export function computeRuleResults(checks: CheckResult[]): RuleResult[] {
  return (Object.keys(RULES) as Rule[]).flatMap((rule): RuleResult[] => {
    const own = checks.filter((check) => check.rule === rule)
    const status = OUTCOMES.find((outcome) => own.some((check) => getOutcome(check) === outcome))
    const reasons = [...new Set(own.flatMap((check) => (check.status === 'unmet' ? check.reason : [])))]
    return status ? [{ rule, status: status === 'pass' && reasons.length > 0 ? 'partial' : status, reasons }] : []
  })
}
