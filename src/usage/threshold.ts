import { getWindowId, isSameReset, toTwoDecimalPercent } from './reading.js'
import type { Window } from './snapshot.js'
import type { BucketName } from './types.js'

/** The server's readings can step back by this many points although nothing was reset. */
export const HYSTERESIS_POINTS = 1

/** Returns why `value` is not a valid threshold or limit, or undefined if it is. */
export function validatePercent(value: unknown): string | undefined {
  if (typeof value !== 'number' || !Number.isFinite(value) || value < 0) {
    return `needs a percentage of 0 or more, such as 90, and got ${typeof value === 'string' ? `"${value}"` : String(value)}`
  }
  if (value === 0 || value >= 1) return undefined
  return `needs a percentage, and ${value} looks like a fraction: write ${toTwoDecimalPercent(value)}`
}

/** Detects each window's crossing of one threshold, once. */
export class Threshold {
  readonly #percent: number
  /** Each window's last reading above the threshold. It outlives the window, because a reset time can jitter. */
  readonly #crossed = new Map<BucketName, Window>()

  constructor(percent: number) {
    this.#percent = percent
  }

  takeCrossings(windows: readonly Window[], nowSeconds: number): Window[] {
    const isAbove = (window: Window, percent: number): boolean => toTwoDecimalPercent(window.utilization) >= percent
    for (const [id, last] of this.#crossed) {
      const window = windows.find(({ kind }) => getWindowId(kind) === id)
      const floor = Math.min(this.#percent, toTwoDecimalPercent(last.utilization) - HYSTERESIS_POINTS)
      if (window ? !isAbove(window, floor) : last.endsAtSeconds > nowSeconds) this.#crossed.delete(id)
    }
    return windows.filter((window) => {
      if (!isAbove(window, this.#percent)) return false
      const last = this.#crossed.get(getWindowId(window.kind))
      this.#crossed.set(getWindowId(window.kind), window)
      return last === undefined || (last.endsAtSeconds <= nowSeconds && !isSameReset(last.resetsAt, window.resetsAt))
    })
  }
}
