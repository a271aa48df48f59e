import { couldRegainCapabilities, findUnmetReason, isApplicable } from '../capabilities.js'
import type { Replay } from '../driver/recording.js'
import type { Fixture } from '../fixture/schema.js'
import { compareWithStockRuns } from './against-stock.js'
import { listChecks } from './expectations.js'
import { listInvariants } from './invariants.js'
import { type CheckResult, toCheckResult } from './result.js'
import { Times } from './views.js'

/** Every check of one fixture on one release. There is no replay if the release lacks what the fixture needs. */
export function checkFixture(fixture: Fixture, version: string, replay: Replay | undefined): CheckResult[] {
  const recording = replay?.recording
  const sent = recording?.exchanges.filter(({ kind }) => kind !== 'unknown') ?? []

  const expected = fixture.steps.flatMap((step, index) =>
    (step.expect ?? [])
      .filter(({ without }) => isApplicable(version, without))
      .flatMap((expectation): CheckResult[] => {
        const location = { fixture: fixture.name, step: index + 1 }
        const record = recording?.steps[index]
        const sentInStep = sent.filter((exchange) => exchange.step === index || exchange.kind === 'usage')
        const results = listChecks(expectation, step).map(({ read, ...check }) => {
          const actual = record ? read(record, new Times(recording)) : `not reached: ${recording?.error}`
          return toCheckResult(location, { ...check, actual }, sentInStep)
        })
        const unplayed = findUnmetReason(version, [...(fixture.needs ?? []), ...(step.needs ?? [])])
        const reason = unplayed ?? findUnmetReason(version, expectation.needs)
        if (!reason) return results
        // One check alone, such as "no event", can pass by chance. Only a whole block that passes counts as met.
        const isMet =
          !unplayed &&
          couldRegainCapabilities(version, expectation.needs) &&
          results.every((result) => result.status === 'pass')
        return results.map(({ rule, check }) => ({ ...location, rule, check, status: 'unmet', reason, isMet }))
      }),
  )
  if (!replay) return expected

  const played = fixture.steps.filter((step) => !findUnmetReason(version, step.needs))
  const general = [
    ...listInvariants(played, replay.recording),
    ...(replay.stock ? compareWithStockRuns(replay.recording, replay.stock, fixture.callbacks === true) : []),
  ]
  return [...expected, ...general.map((comparison) => toCheckResult({ fixture: fixture.name }, comparison, sent))]
}
