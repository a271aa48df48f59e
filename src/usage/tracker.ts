import { keepLatest, listContents, toObservations } from './observations.js'
import type { UnknownPlanReason, UsagePart } from './plan-types.js'
import { hasMoved } from './reading.js'
import type { Report, Timing } from './report.js'
import type { UsageSnapshot, Window } from './snapshot.js'
import { type ConversationUsage, listChangedParts, type UsageState } from './state.js'
import { type Clock, UsageTimeline } from './timeline.js'
import type { UsageCause } from './types.js'

export type Change = { state: UsageState; previous: UsageState | undefined; changed: UsagePart[]; cause: UsageCause }

/** Called synchronously, so neither callback may mutate the tracker. */
export type TrackerHost = { onChange(change: Change): void; onWindowExpired?(remaining: readonly Window[]): void }

/** Combines the usage of a login and a conversation, and emits the usage event. Shared by the SDK and the mod. */
export class UsageTracker {
  readonly #host: TrackerHost
  readonly #timeline: UsageTimeline
  readonly #initialState: UsageState
  #conversation: ConversationUsage = {}
  #unknownReason: UnknownPlanReason = 'no-response-yet'
  #publishedState: UsageState | undefined
  #isInTurn = false
  /** Orders reports by arrival. Timestamps cannot, because two reports can share a millisecond. */
  #sequence = 0

  constructor(clock: Clock, host: TrackerHost) {
    this.#host = host
    this.#timeline = new UsageTimeline(clock, (before, after) => this.#onExpiry(before, after))
    this.#initialState = this.getState()
  }

  get isInTurn(): boolean {
    return this.#isInTurn
  }

  getWindows(): readonly Window[] {
    return this.#timeline.getSnapshot().windows
  }

  getState(): UsageState {
    return this.#toState(this.#timeline.getSnapshot())
  }

  beginTurn(): void {
    this.#isInTurn = true
  }

  endTurn(): void {
    const state = this.getState()
    this.#isInTurn = false
    this.#publish(state, 'turn')
  }

  recordConversation(conversation: ConversationUsage): void {
    this.#conversation = conversation
    if (!this.#isInTurn) this.#publish(this.getState(), 'background')
  }

  /** Sets the reason that is shown while there is no usage. `cli-not-observable` is never replaced. */
  setUnknownReason(reason: UnknownPlanReason): void {
    if (this.#unknownReason !== 'cli-not-observable') this.#unknownReason = reason
  }

  recordResponse(report: Report, timing: Timing, conversation = this.#conversation): void {
    this.#record(report, timing, ++this.#sequence)
    this.recordConversation(conversation)
  }

  /** Returns a function that records the refresh, without overwriting a response that arrived after this call. */
  beginRefresh(): (report: Report, timing: Timing) => void {
    const sequence = ++this.#sequence
    return (report, timing) => {
      this.#record(report, timing, sequence)
      if (!this.#isInTurn) this.#publish(this.getState(), 'refresh')
    }
  }

  stop(): void {
    this.#timeline.stop()
  }

  #record(report: Report, timing: Timing, sequence: number): void {
    this.#timeline.update((known) => {
      const contents = listContents(report, known, timing.arrivedAtMs)
      return keepLatest([...known, ...toObservations(contents, timing, { from: sequence, to: sequence })])
    })
  }

  #toState(snapshot: UsageSnapshot): UsageState {
    return { ...this.#conversation, snapshot, unknownReason: this.#unknownReason }
  }

  #onExpiry(before: UsageSnapshot, after: UsageSnapshot): void {
    const expired = before.windows.filter(({ kind }) => !after.windows.some((window) => window.kind === kind))
    // A rise that is pending until the end of its turn would otherwise never be reported.
    if (expired.some((window) => hasMoved(window, this.#publishedState?.snapshot.windows ?? []))) {
      this.#publish(this.#toState(before), 'turn')
    }
    if (expired.length > 0) this.#host.onWindowExpired?.(after.windows)
    const state = this.#toState(after)
    if (listChangedParts(this.#toState(before), state).length > 0) this.#publish(state, 'reset')
  }

  #publish(state: UsageState, cause: UsageCause): void {
    const previous = this.#publishedState
    const changed = listChangedParts(previous ?? this.#initialState, state)
    if (changed.length === 0) return
    this.#publishedState = state
    this.#host.onChange({ state, previous, changed, cause })
  }
}
