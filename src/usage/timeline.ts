import type { Observation } from './observations.js'
import { computeUsageSnapshot, type UsageSnapshot } from './snapshot.js'

export type Clock = {
  /** Returns the wall time in epoch milliseconds. */
  now(): number
  /** Starts a timer, which can fire early. Returns a function that cancels it. */
  after(delayMs: number, callback: () => void, keepsProcessAlive?: boolean): () => void
}

type ExpiryListener = (before: UsageSnapshot, after: UsageSnapshot) => void

/** A longer delay overflows and fires at once. */
const MAX_DELAY_MS = 2 ** 31 - 1

/** Keeps the snapshot of one login current as time passes, with one timer for the next expiry. */
export class UsageTimeline {
  readonly #clock: Clock
  readonly #onExpiry: ExpiryListener
  #observations: readonly Observation[] = []
  #snapshot = computeUsageSnapshot([], 0)
  #timer: { dueAtSeconds: number; cancel(): void } | undefined
  #isStopped = false

  constructor(clock: Clock, onExpiry: ExpiryListener) {
    this.#clock = clock
    this.#onExpiry = onExpiry
  }

  /** Checks the clock, because timers do not run while a machine sleeps. */
  getSnapshot(): UsageSnapshot {
    const before = this.#snapshot
    if (before.validUntilSeconds * 1000 <= this.#clock.now()) {
      this.#recompute(this.#observations)
      this.#onExpiry(before, this.#snapshot)
    }
    return this.#snapshot
  }

  update(change: (known: readonly Observation[]) => readonly Observation[]): void {
    this.getSnapshot()
    this.#recompute(change(this.#observations))
  }

  /** Cancels the timer permanently. `getSnapshot` still follows the clock. */
  stop(): void {
    this.#isStopped = true
    this.#scheduleExpiry()
  }

  #recompute(observations: readonly Observation[]): void {
    const nowMs = this.#clock.now()
    // An expired observation stays expired if the clock is set back.
    this.#observations = observations.map((observation) =>
      observation.endsAt && observation.endsAt * 1000 <= nowMs ? { ...observation, endsAt: 0 } : observation,
    )
    this.#snapshot = computeUsageSnapshot(this.#observations, nowMs / 1000)
    this.#scheduleExpiry()
  }

  #scheduleExpiry(): void {
    const dueAtSeconds = this.#isStopped ? Number.POSITIVE_INFINITY : this.#snapshot.validUntilSeconds
    if (dueAtSeconds === this.#timer?.dueAtSeconds) return
    this.#timer?.cancel()
    this.#timer = undefined
    if (dueAtSeconds === Number.POSITIVE_INFINITY) return
    const delayMs = Math.min(Math.max(Math.ceil(dueAtSeconds * 1000 - this.#clock.now()), 1), MAX_DELAY_MS)
    const cancel = this.#clock.after(delayMs, () => {
      this.#timer = undefined
      this.getSnapshot()
      this.#scheduleExpiry()
    })
    this.#timer = { dueAtSeconds, cancel }
  }
}
