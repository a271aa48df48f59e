import { advanceLedger, type Ledger } from '../estimate/ledger.js'
import { computeAccountSnapshot } from '../usage/concurrent.js'
import type { Observation } from '../usage/observations.js'
import type { UsageSnapshot } from '../usage/snapshot.js'

/** Everything that a budget is evaluated on, at one moment. */
export type UsageView = { observations: readonly Observation[]; snapshot: UsageSnapshot; ledger: Ledger; nowMs: number }

export function createUsageView(observations: readonly Observation[], ledger: Ledger, nowMs: number): UsageView {
  const snapshot = computeAccountSnapshot(observations, nowMs)
  return { observations, snapshot, ledger: advanceLedger(ledger, observations, nowMs), nowMs }
}
