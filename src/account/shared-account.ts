import { EventEmitter } from 'node:events'
import { UserError } from '../base/errors.js'
import { forecastAttribution } from '../estimate/forecast.js'
import { findMeter } from '../estimate/ledger.js'
import type { Budget, BudgetState } from '../limits/budget-types.js'
import { evaluateFirstRequest, isUsageKnown } from '../limits/evaluate.js'
import { type Limits, parseBudget } from '../limits/parse-budget.js'
import { createUsageView, type UsageView } from '../limits/view.js'
import { toSpentState } from '../limits/violations.js'
import { SYSTEM_CLOCK } from '../sdk/clock.js'
import { Listeners } from '../sdk/listeners.js'
import type { ThresholdCrossing } from '../sdk/public-types.js'
import { resolveConcurrent } from '../usage/concurrent.js'
import { roundPoints } from '../usage/pace.js'
import { toIsoTime } from '../usage/reading.js'
import type { UsageSnapshot } from '../usage/snapshot.js'
import { listChangedParts, toPlanUsage, type UsageState } from '../usage/state.js'
import { type Clock, UsageTimeline } from '../usage/timeline.js'
import { type DOCUMENT_TYPES, getDocumentName } from './documents.js'
import type { Account, AccountChange, AccountStore, AccountUsage, Run, UsageByLabel } from './public-types.js'
import { type AccountRecord, clearUsage } from './record.js'
import { Replica } from './replica.js'
import { RunLog } from './run-log.js'
import { SavedBudget } from './saved-budget.js'
import { StoreConnection } from './store-connection.js'
import { waitWhileSpent } from './wait.js'

const toUsageState = (snapshot: UsageSnapshot): UsageState => ({ snapshot, unknownReason: 'no-response-yet' })

/** An account as its user sees it. Queries reach it through an AccountClient. */
export class SharedAccount implements Account {
  readonly name: string
  readonly store: AccountStore
  readonly replica: Replica
  readonly savedBudget: SavedBudget
  readonly runLog: RunLog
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
  #clientCount = 0

  constructor(name: string, store: AccountStore, localClock = SYSTEM_CLOCK) {
    this.name = name
    this.store = store
    this.replica = new Replica(name, store, localClock, () => this.#handleRecordChange())
    this.clock = this.replica.clock
    const connect = (type: (typeof DOCUMENT_TYPES)[number]): StoreConnection =>
      new StoreConnection(getDocumentName(name, type), store, localClock, () => false)
    this.savedBudget = new SavedBudget(connect('budget'), this.replica, () => this.changes.emit('change'))
    this.runLog = new RunLog(connect('live-runs'), connect('ended-runs'))
    this.#timeline = new UsageTimeline(this.clock, (_before, after) => this.#publish(after, 'reset'))
    this.#listeners = new Listeners(this.clock, () => this.#timeline.getSnapshot().windows)
    this.#record = this.replica.record
    this.#publishedState = toUsageState(this.#timeline.getSnapshot())
  }

  get isClosed(): boolean {
    return this.#isClosed
  }

  getView(): UsageView {
    const { facts, estimate } = this.replica.record
    return createUsageView(facts, estimate, this.clock.now())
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
    const evaluate = () => (this.#isClosed ? [] : evaluateFirstRequest(this.getView(), limits))
    await waitWhileSpent(this, evaluate, () => deadlineMs - this.clock.now(), signal)
    signal?.throwIfAborted()
    return this.#check(limits)
  }

  getUsageByLabel(): UsageByLabel {
    const { snapshot, ledger } = this.getView()
    const entries = snapshot.windows.flatMap(({ kind }) => {
      const meter = findMeter(ledger, kind)
      if (!meter) return []
      const { labels, otherPoints } = forecastAttribution(ledger, meter)
      const unattributed = roundPoints(otherPoints)
      return [[kind, { labels, unattributed }]]
    })
    return Object.fromEntries(entries)
  }

  getSavedBudget(): Budget | undefined {
    const { budget, failureReason } = this.savedBudget.state
    if (failureReason) throw new UserError(`Account ${JSON.stringify(this.name)}: ${failureReason}.`)
    return structuredClone(budget)
  }

  saveBudget(budget: Budget | undefined): Promise<void> {
    return this.savedBudget.save(() => budget)
  }

  listRuns(): Promise<Run[]> {
    return this.runLog.list()
  }

  /** Keeps the store connected, also after `close`, until the returned function is called. */
  attach(): () => Promise<void> {
    let isAttached = true
    this.#clientCount++
    return async () => {
      if (isAttached) this.#clientCount--
      isAttached = false
      if (this.#isClosed && this.#clientCount === 0) await this.#disconnect()
    }
  }

  /** `since` stays in the record, so that a process that still has the observations does not restore them. */
  async forget(): Promise<void> {
    await this.replica.sync()
    const since = Math.max(this.clock.now(), this.replica.record.since + 1)
    this.replica.update((record) => {
      if (record.since >= since) return record
      const { facts, pull } = record
      const newer = facts.filter(({ from }) => from > since)
      const backoff = { failures: pull.failures, retryAt: pull.retryAt }
      return { ...clearUsage(record, since), facts: newer, pull: backoff }
    })
    await this.replica.sync()
  }

  async close(): Promise<void> {
    this.#isClosed = true
    this.changes.emit('change')
    await (this.#clientCount > 0 ? this.replica.sync() : this.#disconnect())
    this.#listeners.clear()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  async #disconnect(): Promise<void> {
    await this.replica.close()
    this.#timeline.stop()
  }

  #check(limits: Limits): BudgetState {
    const view = this.getView()
    const violations = evaluateFirstRequest(view, limits)
    if (violations.length > 0) return toSpentState(violations)
    return { state: isUsageKnown(view, limits) && !this.replica.failure ? 'ok' : 'unknown' }
  }

  #toAccountUsage(state: UsageState): AccountUsage {
    const usage = toPlanUsage(state)
    const rateLimits = usage.rateLimits.map((window) => {
      const { earlyResetAtMs } = findMeter(this.replica.record.estimate, window.kind) ?? {}
      return earlyResetAtMs ? { ...window, earlyResetAt: toIsoTime(earlyResetAtMs / 1000) } : window
    })
    return { ...usage, rateLimits }
  }

  #handleRecordChange(): void {
    const [before, record] = [this.#record, this.replica.record]
    this.#record = record
    if (record.facts !== before.facts)
      this.#timeline.update(() => resolveConcurrent(record.facts, this.clock.now() / 1000))
    if (record.budgetRevision !== before.budgetRevision) void this.savedBudget.load()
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
