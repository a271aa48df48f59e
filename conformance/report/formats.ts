import { markdownTable } from 'markdown-table'
import { create } from 'xmlbuilder2'
import type { CheckResult } from '../checks/result.js'
import { getOutcome } from '../rule-results.js'
import type { SuiteRun } from '../suite.js'
import {
  createLegend,
  createRuleTable,
  describeClosedGap,
  formatFailure,
  formatLocation,
  formatSummary,
  formatTitle,
  listLimitNotes,
  listProblems,
  sanitizeText,
} from './content.js'

/** An unpatched SDK fails hundreds of checks for one reason. */
const MAX_PROBLEMS_SHOWN = 10

const indentText = (text: string): string => text.replace(/^/gm, '    ')
const joinParagraphs = (parts: string[]): string => sanitizeText(parts.filter(Boolean).join('\n\n'))

function formatProblems(runs: SuiteRun[], show: (title: string, detail: string) => string): string[] {
  return runs.flatMap((run) => {
    const problems = listProblems(run)
    const more = problems.length - MAX_PROBLEMS_SHOWN
    const shown = problems.slice(0, MAX_PROBLEMS_SHOWN).map(({ title, detail }) => show(title, detail))
    return more > 0 ? [...shown, `${more} more failed. Narrow with --fixture, or see all with --json.`] : shown
  })
}

function formatTable(runs: SuiteRun[]): string {
  return joinParagraphs([
    ...formatProblems(runs, (title, detail) => `${title}\n${indentText(detail)}`),
    markdownTable(createRuleTable(runs), { delimiterStart: false, delimiterEnd: false }),
    createLegend(runs).join('\n'),
    listLimitNotes(runs).join('\n'),
    runs.map(formatSummary).join('\n'),
  ])
}

function formatMarkdown(runs: SuiteRun[]): string {
  const list = (items: string[]): string => items.map((item) => `- ${item}`).join('\n')
  return joinParagraphs([
    list(runs.map(formatSummary)),
    markdownTable(createRuleTable(runs)),
    list([...createLegend(runs), ...listLimitNotes(runs)]),
    runs.some((run) => !run.ok) ? '## Failures' : '',
    // An indented block cannot be ended by anything in the user's text.
    ...formatProblems(runs, (title, detail) => indentText(`${title}\n${detail}`)),
  ])
}

function formatJunit(runs: SuiteRun[]): string {
  const createTestCase = (rule: string, name: string, body?: object) => ({ '@classname': rule, '@name': name, ...body })
  const serializeBody = (check: CheckResult): object | undefined => {
    if (getOutcome(check) === 'closed') return { failure: { '@message': describeClosedGap(check) } }
    if (check.status !== 'fail') return check.status === 'pass' ? undefined : { skipped: { '@message': check.reason } }
    if (check.isKnownGap) return { skipped: { '@message': 'a known gap of the stock SDK' } }
    return { failure: { '@message': `${check.rule} is not met`, '#': formatFailure(check) } }
  }
  const computeTotals = (cases: object[]): object => {
    const countChecks = (part: string): number => cases.filter((testCase) => part in testCase).length
    return {
      '@tests': cases.length,
      '@failures': countChecks('failure'),
      '@errors': countChecks('error'),
      '@skipped': countChecks('skipped'),
    }
  }
  const testsuite = runs.map((run) => {
    const testcase = run.checks.map((check) => createTestCase(check.rule, formatLocation(check), serializeBody(check)))
    if (run.error) testcase.push(createTestCase('setup', 'install and patch', { error: { '@message': run.error } }))
    return { '@name': formatTitle(run), ...computeTotals(testcase), testcase }
  })
  const testsuites = { ...computeTotals(testsuite.flatMap((suite) => suite.testcase)), testsuite }
  return sanitizeText(create({ encoding: 'UTF-8' }, { testsuites }).end({ prettyPrint: true }))
}

export const FORMATS: Record<string, (runs: SuiteRun[]) => string> = {
  table: formatTable,
  json: (runs) => JSON.stringify({ ok: runs.every((run) => run.ok), runs }, null, 2),
  junit: formatJunit,
  markdown: formatMarkdown,
}
