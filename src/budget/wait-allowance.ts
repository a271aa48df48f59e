import type { Clock } from '../usage/timeline.js'

/** Eight days. It covers a weekly window, and thirty days overflow a timer in older CLIs. */
export const MAX_HOLD_MS = 8 * 86_400_000
/** A hook that times out lets its request go, so a wait must end first. */
const MAX_SINGLE_WAIT_MS = MAX_HOLD_MS - 3_600_000

/** Adds up the time in which at least one of a run's requests is waiting. */
export class WaitAllowance {
  readonly #clock: Clock
  #waiterCount = 0
  #finishedMs = 0
  #startedAtMs = 0

  constructor(clock: Clock) {
    this.#clock = clock
  }

  get isWaiting(): boolean {
    return this.#waiterCount > 0
  }

  getRemainingMs(maxWaitMs: number): number {
    const currentMs = this.isWaiting ? Math.max(this.#clock.now() - this.#startedAtMs, 0) : 0
    return Math.min(maxWaitMs - this.#finishedMs, MAX_SINGLE_WAIT_MS) - currentMs
  }

  begin(): void {
    if (this.#waiterCount++ === 0) this.#startedAtMs = this.#clock.now()
  }

  end(): void {
    if (--this.#waiterCount === 0) this.#finishedMs += Math.max(this.#clock.now() - this.#startedAtMs, 0)
  }
}
