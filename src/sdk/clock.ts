import type { Clock } from '../usage/timeline.js'

/** Timers stop while a machine sleeps, so each fires after at most this long and its owner checks the clock. */
const MAX_TIMER_MS = 60_000
// Captured at load, because a test runner's fake nextTick would never call back.
const { nextTick } = process

export const SYSTEM_CLOCK: Clock = {
  now: () => Date.now(),
  after(delayMs, callback, keepsProcessAlive) {
    // Captured together: fake timers can be switched on or off before this timer is cancelled.
    const { setTimeout, clearTimeout } = globalThis
    const timer = setTimeout(callback, Math.min(delayMs, MAX_TIMER_MS))
    // A browser-style timer, as in an Electron renderer, has no unref.
    if (!keepsProcessAlive) timer.unref?.()
    return () => clearTimeout(timer)
  },
}

/** Resolves once every promise that can settle without I/O has settled. */
export async function flushMicrotasks(): Promise<void> {
  // A tick runs before pending promises, unless it is scheduled from one.
  await undefined
  await new Promise((resolve) => nextTick(resolve))
}
