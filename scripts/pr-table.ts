// Writes the stock-against-patched table in docs/upstream-pr.md.
import { markdownTable } from 'markdown-table'
import { runRelease } from '../cli/commands/conform-release.js'
import { createInterruptSignal } from '../cli/interrupt-signal.js'
import { createRuleTable, formatSummary } from '../conformance/report/content.js'
import { RULES, type Rule } from '../conformance/rules.js'
import type { SuiteRun } from '../conformance/suite.js'
import { resolveReleases } from '../src/patching/releases.js'
import { writeDocsSection } from './lib/docs-section.js'

/** The rules that matter to a maintainer. The others are details of these. */
const SHOWN: string[] = [
  'a-live',
  'a-utilization',
  'a-buckets',
  'names',
  'b-per-response',
  'expiry',
  'coalesced',
  'mod',
  'transparent',
] satisfies Rule[]

const signal = createInterruptSignal()
const runs: SuiteRun[] = []
for (const version of await resolveReleases(['0.2.112', 'latest'], signal)) {
  for (const route of ['stock', 'patched'] as const)
    runs.push(await runRelease(version, route, { signal, onProgress: console.error }))
}
if (!runs.every((run) => run.ok)) throw new Error(`The table was not written:\n${runs.map(formatSummary).join('\n')}`)

const [heading = [], ...rows] = createRuleTable(runs)
const shown = SHOWN.map((rule) => [RULES[rule as Rule], ...(rows.find(([name]) => name === rule) ?? []).slice(1)])
writeDocsSection('upstream-pr.md', markdownTable([heading, ...shown]))
