import { EventEmitter } from 'node:events'
import { SYSTEM_CLOCK } from '../sdk/clock.js'
import { Listeners } from '../sdk/listeners.js'
import type { ThresholdCrossing } from '../sdk/public-types.js'
import { dividePoints, roundPoints } from '../usage/attribution.js'
import { createUsageView, evaluateBudget, isUsageKnown, type UsageView } from '../usage/budget.js'
import type { Budget, BudgetState } from '../usage/budget-types.js'
import { toExpectedPoints } from '../usage/calibration.js'
import { resolveConcurrent } from '../usage/concurrent.js'
import { EMPTY_LEDGER, findMeter } from '../usage/ledger.js'
import { type Limits, parseBudget } from '../usage/parse-budget.js'
import { toIsoTime } from '../usage/reading.js'
import type { UsageSnapshot } from '../usage/snapshot.js'
import { listChangedParts, toPlanUsage, type UsageState } from '../usage/state.js'
import { type Clock, UsageTimeline } from '../usage/timeline.js'
import { toSpentState } from '../usage/violations.js'
import type { Account, AccountChange, AccountStore, AccountUsage, UsageByLabel } from './public-types.js'
import { type AccountRecord, createEmptyRecord } from './record.js'
import { Replica } from './replica.js'
import { waitWhileSpent } from './wait.js'

const toUsageState = (snapshot: UsageSnapshot): UsageState => ({ snapshot, unknownReason: 'no-response-yet' })

/** An account as its user sees it. Queries reach it through an AccountClient. */
export class SharedAccount implements Account {
  readonly name: string
  readonly store: AccountStore
  readonly replica: Replica
  readonly clock: Clock
  /** Emits `change`, with its cause, whenever the record or the snapshot may have changed. */
  readonly changes = new EventEmitter().setMaxListeners(0)
  /** When set, a query of another login leaves the record alone and calls this, instead of resetting it. */
  onOtherLogin: (() => void) | undefined
  /** The time of the last refresh that this process has already reported. */
  lastSeenRefreshAtMs = 0
  readonly #timeline: UsageTimeline
  readonly #listeners: Listeners<AccountChange>
  #record: AccountRecord
  #publishedState: UsageState
  #isClosed = false

  constructor(name: string, store: AccountStore, localClock = SYSTEM_CLOCK) {
    this.name = name
    this.store = store
    this.replica = new Replica(name, store, localClock, () => this.#handleRecordChange())
    this.clock = this.replica.clock
    this.#timeline = new UsageTimeline(this.clock, (_before, after) => this.#publish(after, 'reset'))
    this.#listeners = new Listeners(this.clock, () => this.#timeline.getSnapshot().windows)
    this.#record = this.replica.record
    this.#publishedState = toUsageState(this.#timeline.getSnapshot())
  }

  get isClosed(): boolean {
    return this.#isClosed
  }

  getView(): UsageView {
    const { facts, ledger = EMPTY_LEDGER } = this.replica.record
    return createUsageView(facts, ledger, this.clock.now())
  }

  current(): AccountUsage {
    return this.#toAccountUsage(toUsageState(this.#timeline.getSnapshot()))
  }

  onChange(listener: (change: AccountChange) => unknown): () => void {
    return this.#listeners.onChange(listener)
  }

  onThreshold(percent: number, listener: (crossing: ThresholdCrossing) => unknown): () => void {
    return this.#listeners.onThreshold(percent, listener)
  }

  check(budget: Budget): BudgetState {
    return this.#check(parseBudget(budget))
  }

  async waitForBudget(budget: Budget, { signal }: { signal?: AbortSignal } = {}): Promise<BudgetState> {
    const limits = parseBudget(budget)
    const deadlineMs = this.clock.now() + limits.maxWaitMs
    await this.replica.sync()
    const evaluate = () => (this.#isClosed ? [] : evaluateBudget(this.getView(), limits))
    await waitWhileSpent(this, evaluate, () => deadlineMs - this.clock.now(), signal)
    signal?.throwIfAborted()
    return this.#check(limits)
  }

  getUsageByLabel(): UsageByLabel {
    const { snapshot, ledger } = this.getView()
    const entries = snapshot.windows.flatMap(({ kind }) => {
      const meter = findMeter(ledger, kind)
      if (!meter) return []
      const points = meter.attributedPoints + toExpectedPoints(meter.calibration, meter.kind, meter.unreportedCosts)
      const unattributed = roundPoints(meter.percent - (meter.labels.length > 0 ? meter.attributedPoints : 0))
      return [[kind, { labels: dividePoints(meter.labels, points), unattributed }]]
    })
    return Object.fromEntries(entries)
  }

  /** `since` stays in the record, so that a process that still has the observations does not restore them. */
  async forget(): Promise<void> {
    await this.replica.sync()
    const since = Math.max(this.clock.now(), this.replica.record.since + 1)
    this.replica.update((record) => {
      if (record.since >= since) return record
      const { leases, statusLines, facts, pull } = record
      const newer = facts.filter(({ from }) => from > since)
      const backoff = { failures: pull.failures, retryAt: pull.retryAt }
      return { ...createEmptyRecord(this.name, since), facts: newer, pull: backoff, leases, statusLines }
    })
    await this.replica.sync()
  }

  async close(): Promise<void> {
    this.#isClosed = true
    this.changes.emit('change')
    await this.replica.close()
    this.#timeline.stop()
    this.#listeners.clear()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #check(limits: Limits): BudgetState {
    const view = this.getView()
    const violations = evaluateBudget(view, limits)
    if (violations.length > 0) return toSpentState(violations)
    return { state: isUsageKnown(view, limits) && !this.replica.failure ? 'ok' : 'unknown' }
  }

  #toAccountUsage(state: UsageState): AccountUsage {
    const usage = toPlanUsage(state)
    const rateLimits = usage.rateLimits.map((window) => {
      const { earlyResetAtMs } = findMeter(this.replica.record.ledger ?? EMPTY_LEDGER, window.kind) ?? {}
      return earlyResetAtMs ? { ...window, earlyResetAt: toIsoTime(earlyResetAtMs / 1000) } : window
    })
    return { ...usage, rateLimits }
  }

  #handleRecordChange(): void {
    const [before, record] = [this.#record, this.replica.record]
    this.#record = record
    if (record.facts !== before.facts)
      this.#timeline.update(() => resolveConcurrent(record.facts, this.clock.now() / 1000))
    const isRefresh = record.pull.answeredAt !== before.pull.answeredAt
    this.#publish(
      this.#timeline.getSnapshot(),
      record.since > before.since ? 'reset' : isRefresh ? 'refresh' : 'response',
    )
    this.#listeners.checkThresholds()
  }

  #publish(snapshot: UsageSnapshot, cause: AccountChange['cause']): void {
    const [before, state] = [this.#publishedState, toUsageState(snapshot)]
    const changed = listChangedParts(before, state) as AccountChange['changed']
    if (changed.length > 0) {
      this.#publishedState = state
      const previous = toPlanUsage(before)
      const wasKnown = previous.plan.state !== 'unknown' || previous.overage !== undefined
      this.#listeners.emitChange({ ...this.#toAccountUsage(state), ...(wasKnown && { previous }), changed, cause })
    }
    this.changes.emit('change', cause)
  }
}
