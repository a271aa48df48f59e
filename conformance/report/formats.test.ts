import { describe, expect, it } from 'vitest'
import { create } from 'xmlbuilder2'
import { applyBaseline } from '../baseline.js'
import { computeRuleResults, isFailure } from '../rule-results.js'
import { FORMATS } from './formats.js'

const check = (status, more = {}) => ({ fixture: 'f', step: 1, rule: 'names', check: 'buckets', status, ...more })
const passed = check('pass')
const unmet = check('unmet', { reason: 'too old' })
const sent = [{ request: 'POST /v1/messages', status: 200, headers: { 'x-limit': '0.07' } }]
const failed = check('fail', { expected: [7], actual: [']]><b>]]>'], sent, fixture: '<a>|\u001b[2J\n# b' })

function createRun(checks) {
  const rules = computeRuleResults(checks)
  return { version: '1.0.0', sdk: 'stock', ok: !rules.some(isFailure), rules, checks }
}
const onStock = (checks, lacks, builtIn = ['f']) =>
  applyBaseline(checks, '1.0.0', new Set(builtIn), [{ range: '*', lacks, varies: [] }])
const failedInF = { ...failed, fixture: 'f' }
const closed = onStock([passed], ['f 1 names buckets'])

it.each([
  ['pass', [passed], true],
  ['partial', [passed, unmet], true],
  ['unmet', [unmet], true],
  ['fail', [passed, failed], false],
  ['gap', onStock([failedInF], ['f 1 names buckets']), true],
  ['fail', onStock([failedInF], ['f 2 names buckets']), false],
  ['gap', onStock([failedInF], ['g 2 names snapshots'], []), true],
  ['closed', closed, false],
  ['closed', [passed, { ...unmet, isMet: true }], false],
])('a rule is "%s" (%#)', (status, checks, ok) => {
  expect(createRun(checks)).toMatchObject({ ok, rules: [{ rule: 'names', status }] })
})

describe.each(['table', 'markdown', 'junit'])('%s', (format) => {
  const render = (...parameters) => FORMATS[format]([createRun(...parameters)])

  it('shows what was sent, expected and arrived, without control characters', () => {
    expect(render([failed])).toMatch(/x-limit: 0\.07\s+expected {2}\[7\]\s+arrived {3}\["\]\]/)
    expect(render([failed])).not.toContain('\u001b')
  })

  it('gives the reason for a rule that cannot be met', () => {
    expect(render([unmet])).toContain('too old')
  })

  it('says that a closed gap may retire the patch', () => {
    expect(render(closed)).toContain('may retire')
  })
})

it("keeps a fixture's text from becoming markup", () => {
  expect(FORMATS.markdown([createRun([failed])])).not.toMatch(/^# b/m)
  const junit = FORMATS.junit([createRun([failed])])
  expect(junit).not.toMatch(/<[ab]>|\]\]>/)
  expect(create(junit).root().node.textContent).toContain(']]')
})
