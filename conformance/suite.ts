import { isDeepStrictEqual } from 'node:util'
import { applyBaseline } from './baseline.js'
import { findUnmetReason, isApplicable } from './capabilities.js'
import { checkFixture } from './checks/check-fixture.js'
import type { CheckResult } from './checks/result.js'
import { replayIsolated } from './driver/isolated.js'
import type { Route, SdkUnderTest } from './driver/sdk.js'
import { loadFixtures } from './fixture/load.js'
import type { Fixture } from './fixture/schema.js'
import { computeRuleResults, isFailure, type RuleResult } from './rule-results.js'
import type { Rule } from './rules.js'

export type SuiteRun = {
  version: string
  sdk: Route | 'as installed'
  ok: boolean
  rules: RuleResult[]
  checks: CheckResult[]
  /** Why the suite could not run. */
  error?: string
}

export type SuiteOptions = {
  /** The whole built-in suite if left out. */
  fixtures?: Fixture[]
  signal?: AbortSignal
}

/** These compare with the stock SDK, which would pass against itself. */
const NOT_FOR_STOCK: Rule[] = ['transparent', 'a-superset']

function selectFixtures({ version, route }: SdkUnderTest, fixtures: Fixture[]): Fixture[] {
  const applicable = fixtures.filter(({ without }) => isApplicable(version, without))
  if (route === 'stock')
    return applicable.filter((fixture) => !fixture.budget).map((fixture) => ({ ...fixture, compareWithStock: false }))
  return applicable.flatMap((fixture) => {
    if (!fixture.budget) return fixture
    const budgeted: Fixture = { ...fixture, needs: ['budget', ...(fixture.needs ?? [])] }
    // Where the library loads the interceptor, the budget must hold without it too.
    const hasBothPaths = route === 'imported' && !findUnmetReason(version, ['interceptor']) && !fixture.disablesPlugins
    const needsInterceptor = fixture.needs?.includes('interceptor')
    return hasBothPaths && !needsInterceptor
      ? [budgeted, { ...budgeted, name: `${fixture.name} (no plugins)`, disablesPlugins: true }]
      : budgeted
  })
}

/** Runs the suite on one installed SDK. Both `conform` and the vitest files call this. */
export async function runSuite(sdk: SdkUnderTest, { fixtures, signal }: SuiteOptions = {}): Promise<SuiteRun> {
  const { version, route } = sdk
  const all = loadFixtures()
  const selected = fixtures ?? all
  const builtIn = new Set(
    all.filter((fixture) => selected.some((own) => isDeepStrictEqual(own, fixture))).map(({ name }) => name),
  )
  const applicable = selectFixtures(sdk, selected)
  const runnable = applicable.filter(({ needs }) => !findUnmetReason(version, needs))
  const replays = await replayIsolated({ sdk, fixtures: runnable }, signal)

  let checks = applicable
    .flatMap((fixture) => checkFixture(fixture, version, replays[runnable.indexOf(fixture)]))
    .map((check) => (check.status === 'unmet' && !builtIn.has(check.fixture) ? { ...check, isMet: false } : check))
  if (route === 'stock') {
    const comparable = checks.filter(({ rule }) => !NOT_FOR_STOCK.includes(rule))
    checks = applyBaseline(comparable, version, builtIn)
  }
  const rules = computeRuleResults(checks)
  const run = { version, sdk: route, ok: !rules.some(isFailure), rules, checks }
  if (runnable.length > 0) return run
  return { ...run, ok: false, error: 'No check ran: none of these fixtures applies to this release.' }
}
