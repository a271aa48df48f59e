// The content of the reports, independent of their format.
import type { CheckResult } from '../checks/result.js'
import { getOutcome, type RuleStatus } from '../rule-results.js'
import { RULES, type Rule } from '../rules.js'
import type { SuiteRun } from '../suite.js'

const LABELS: Record<RuleStatus, string> = {
  pass: 'pass',
  partial: 'partial',
  unmet: 'cannot',
  fail: 'FAIL',
  gap: 'lacks',
  closed: 'CLOSED',
}

const MEANINGS: [RuleStatus, string][] = [
  ['partial', 'passes as far as it can be checked; some checks need something that this release lacks'],
  ['unmet', 'every check needs something that this release lacks'],
  ['gap', 'the stock SDK fails this, as recorded'],
  ['closed', 'a check passes that was recorded as failing or out of reach'],
]

/** Fixture names and values are the user's text, and must not control a terminal or break XML. */
export const sanitizeText = (text: string): string => text.replace(/[^\P{Cc}\n]|[\p{Cs}\uFFFE\uFFFF]/gu, '\uFFFD')

export const formatTitle = ({ version, sdk }: SuiteRun): string => `${version} ${sdk}`

export function formatLocation({ fixture, step, check }: CheckResult): string {
  return `${fixture}${step ? `, step ${step}` : ''}: ${check}`
}

export function getRuleStatus(run: SuiteRun, rule: Rule): RuleStatus | undefined {
  return run.rules.find((result) => result.rule === rule)?.status
}

/** The rule-by-version table, its heading row first. */
export function createRuleTable(runs: SuiteRun[]): string[][] {
  const rules = (Object.keys(RULES) as Rule[]).filter((rule) => runs.some((run) => getRuleStatus(run, rule)))
  const formatCell = (status: RuleStatus | undefined): string => (status ? LABELS[status] : '-')
  return [
    ['rule', ...runs.map(formatTitle)],
    ...rules.map((rule) => [rule, ...runs.map((run) => formatCell(getRuleStatus(run, rule)))]),
  ]
}

/** Why a release meets a rule only in part, or not at all. */
export function listLimitNotes(runs: SuiteRun[]): string[] {
  const notes = new Map<string, { versions: Set<string>; rules: Set<Rule> }>()
  for (const { version, rules } of runs) {
    for (const { rule, reasons } of rules) {
      for (const reason of reasons) {
        const note = notes.get(reason) ?? { versions: new Set(), rules: new Set() }
        notes.set(reason, { versions: note.versions.add(version), rules: note.rules.add(rule) })
      }
    }
  }
  return [...notes].map(([reason, it]) => `${[...it.versions].join(', ')} (${[...it.rules].join(', ')}): ${reason}`)
}

export function formatFailure(check: CheckResult & { status: 'fail' }): string {
  const sent = check.sent.flatMap(({ request, status, headers }) => [
    `sent      ${request} ${status}`,
    ...Object.entries(headers).map(([name, value]) => `            ${name}: ${value}`),
  ])
  return [...sent, `expected  ${JSON.stringify(check.expected)}`, `arrived   ${JSON.stringify(check.actual)}`].join(
    '\n',
  )
}

export function describeClosedGap({ status, rule }: CheckResult): string {
  return status === 'pass'
    ? `The stock SDK now passes this check of "${RULES[rule]}". That part of the patch may retire; update the baseline.`
    : 'This release passes a check that was thought to be out of its reach. Widen the range in capabilities.ts.'
}

export type Problem = { title: string; detail: string }

/** Everything that fails a run. A known gap of the stock SDK does not. */
export function listProblems(run: SuiteRun): Problem[] {
  const createProblem = (what: string, detail: string): Problem => ({ title: `${formatTitle(run)}: ${what}`, detail })
  return [
    ...(run.error ? [createProblem('could not be tested', run.error)] : []),
    ...run.checks.flatMap((check) => {
      const what = `${check.rule} in ${formatLocation(check)}`
      if (getOutcome(check) === 'closed') return createProblem(what, describeClosedGap(check))
      return check.status === 'fail' && !check.isKnownGap ? createProblem(what, formatFailure(check)) : []
    }),
  ]
}

export function formatSummary(run: SuiteRun): string {
  const countChecks = (outcome: RuleStatus): number =>
    run.checks.filter((check) => getOutcome(check) === outcome).length
  const parts = [`${countChecks('pass')} checks passed`, `${countChecks('fail')} failed`]
  if (countChecks('gap') > 0) parts.push(`${countChecks('gap')} known gaps`)
  if (countChecks('closed') > 0) parts.push(`${countChecks('closed')} passed unexpectedly`)
  if (countChecks('unmet') > 0) parts.push(`${countChecks('unmet')} need something that this release lacks`)
  return `${formatTitle(run)}: ${run.ok ? 'OK' : 'FAILED'} (${parts.join(', ')})`
}

/** Returns the legend for the statuses in these runs' table. */
export function createLegend(runs: SuiteRun[]): string[] {
  const used = new Set(runs.flatMap((run) => run.rules.map(({ status }) => status)))
  return MEANINGS.filter(([status]) => used.has(status)).map(([status, meaning]) => `${LABELS[status]}: ${meaning}`)
}
