import type { TallyStore } from '../account/run-tally.js'
import type { UsageAccount } from './usage-account.js'

/** Eight days. It covers a weekly window, and thirty days overflow a timer in older CLIs. */
export const MAX_HOLD_MS = 8 * 86_400_000
/** A hook that times out lets its request go, so a wait must end first. */
const MAX_SINGLE_WAIT_MS = MAX_HOLD_MS - 3_600_000

/** Adds up the time in which at least one of a run's requests is waiting. */
export class WaitAllowance {
  readonly #account: UsageAccount
  readonly #tally: TallyStore
  #waiterCount = 0
  #startedAtMs = 0

  constructor(account: UsageAccount, tally: TallyStore) {
    this.#account = account
    this.#tally = tally
  }

  get isWaiting(): boolean {
    return this.#waiterCount > 0
  }

  getRemainingMs(maxWaitMs: number): number {
    const { waitedMs, waitEndedAtMs } = this.#tally.read(this.#account.record)
    const currentMs = this.isWaiting ? this.#measureWait(waitEndedAtMs, this.#account.clock.now()) : 0
    return Math.min(maxWaitMs - waitedMs, MAX_SINGLE_WAIT_MS) - currentMs
  }

  begin(): void {
    if (this.#waiterCount++ === 0) this.#startedAtMs = this.#account.clock.now()
  }

  end(): void {
    if (--this.#waiterCount > 0) return
    const [startedAtMs, nowMs] = [this.#startedAtMs, this.#account.clock.now()]
    const change = this.#tally.change(this.#account.record, (tally) => ({
      ...tally,
      waitedMs: tally.waitedMs + this.#measureWait(tally.waitEndedAtMs, nowMs, startedAtMs),
      waitEndedAtMs: nowMs,
    }))
    this.#account.update(change)
  }

  #measureWait(countedUntilMs: number, nowMs: number, startedAtMs = this.#startedAtMs): number {
    return Math.max(nowMs - Math.max(startedAtMs, countedUntilMs), 0)
  }
}
