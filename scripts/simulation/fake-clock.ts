import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { Clock } from '../../src/usage/timeline.js'

type Timer = { dueAtMs: number; callback: () => void }

/** A clock whose timers fire in order, without real delay. */
export class FakeClock implements Clock {
  /** Sorted by due time, the next one last. */
  #timers: Timer[] = []
  #elapsedMs = 0
  #offsetMs: number

  constructor(startMs = 1_800_000_000_000) {
    this.#offsetMs = startMs
  }

  readonly now = (): number => this.#offsetMs + this.#elapsedMs

  readonly after = (delayMs: number, callback: () => void): (() => void) => {
    const timer = { dueAtMs: this.#elapsedMs + Math.ceil(delayMs), callback }
    this.#timers.splice(this.#timers.findLastIndex(({ dueAtMs }) => dueAtMs > timer.dueAtMs) + 1, 0, timer)
    return () => {
      this.#timers = this.#timers.filter((other) => other !== timer)
    }
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve))
  }

  /** Moves the wall time and no timer, as when the system clock is set. */
  step(deltaMs: number): void {
    this.#offsetMs += deltaMs
  }

  advance(durationMs: number): Promise<void> {
    return this.runUntil(this.sleep(durationMs))
  }

  /** Fires timers until `work` settles. */
  async runUntil<Result>(work: Promise<Result>): Promise<Result> {
    let isSettled = false
    const markSettled = (): void => {
      isSettled = true
    }
    work.then(markSettled, markSettled)
    for (await yieldToEventLoop(); !isSettled; await yieldToEventLoop()) {
      const timer = this.#timers.pop()
      if (!timer) throw new Error('Deadlock: the work is not finished, and no timer is left.')
      this.#elapsedMs = timer.dueAtMs
      timer.callback()
    }
    return work
  }
}
