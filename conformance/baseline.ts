// The individual checks that the stock SDK is known to fail. `npm run baseline` records them.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { isInRange } from './capabilities.js'
import type { CheckResult } from './checks/result.js'

/** Each check is written "fixture step rule field". Those under `varies` fail on only some releases of the range. */
export type Baseline = { range: string; lacks: string[]; varies: string[] }[]

export const BASELINE_FILE: string = join(PACKAGE_ROOT, 'conformance/baseline.json')

export const getCheckId = ({ fixture, step = 0, rule, check }: CheckResult): string =>
  `${fixture} ${step} ${rule} ${check}`

/** Marks the checks of a stock run. A user's own fixture is in no baseline, so its failures are matched by rule. */
export function applyBaseline(
  checks: CheckResult[],
  version: string,
  builtIn: ReadonlySet<string>,
  baseline: Baseline = JSON.parse(readFileSync(BASELINE_FILE, 'utf8')),
): CheckResult[] {
  const { lacks = [], varies = [] } = baseline.find(({ range }) => isInRange(version, range)) ?? {}
  const [lacking, excused] = [new Set(lacks), new Set([...lacks, ...varies])]
  const excusedRules = new Set([...excused].map((id) => id.split(' ')[2]))
  const failing = new Set(checks.filter(({ status }) => status === 'fail').map(getCheckId))
  return checks.map((check) => {
    const [id, isBuiltIn] = [getCheckId(check), builtIn.has(check.fixture)]
    if (check.status === 'fail')
      return { ...check, isKnownGap: isBuiltIn ? excused.has(id) : excusedRules.has(check.rule) }
    return check.status === 'pass' && isBuiltIn && lacking.has(id) && !failing.has(id)
      ? { ...check, closesGap: true }
      : check
  })
}
