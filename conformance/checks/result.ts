import { isDeepStrictEqual } from 'node:util'
import type { Exchange } from '../mock/exchange.js'
import type { Rule } from '../rules.js'

export type Comparison = { rule: Rule; check: string; expected: unknown; actual: unknown }

export type CheckResult = { fixture: string; step?: number; rule: Rule; check: string } & (
  | { status: 'pass'; closesGap?: boolean }
  /** `isMet`: the check passed although it needs a capability that the release is recorded to lack. */
  | { status: 'unmet'; reason: string; isMet?: boolean }
  | { status: 'fail'; expected: unknown; actual: unknown; sent: Exchange[]; isKnownGap?: boolean }
)

export function toCheckResult(
  location: { fixture: string; step?: number },
  { rule, check, expected, actual }: Comparison,
  sent: Exchange[],
): CheckResult {
  if (isDeepStrictEqual(actual, expected)) return { ...location, rule, check, status: 'pass' }
  return { ...location, rule, check, status: 'fail', expected, actual: actual ?? null, sent }
}
