// The wait loop of `account.waitForBudget` and the admission controller.
import { type EventEmitter, once } from 'node:events'
import { getResumeTimeMs, type Violation } from '../limits/violations.js'
import type { Clock } from '../usage/timeline.js'

/** `changes` emits `change` whenever usage may have changed. */
export type ChangeSource = { readonly clock: Clock; readonly changes: EventEmitter }

/** The server can reset slightly later than it announced. */
export const RESET_DELAY_MS = 2000

/** Resolves at the next change, on abort, or after `timeoutMs`. It can resolve early, and keeps the process alive. */
export async function waitForChange(
  { clock, changes }: ChangeSource,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<void> {
  if (signal?.aborted) return
  const emitChange = (): void => void changes.emit('change')
  const cancelTimer = clock.after(Math.max(timeoutMs, 1), emitChange, true)
  signal?.addEventListener('abort', emitChange)
  await once(changes, 'change')
  cancelTimer()
  signal?.removeEventListener('abort', emitChange)
}

export function endsWithin(violations: readonly Violation[], nowMs: number, maxWaitMs: number): boolean {
  const waitMs = getResumeTimeMs(violations) - nowMs
  return Number.isFinite(waitMs) && waitMs <= maxWaitMs
}

/**
 * Waits until `evaluate` returns no violation, and after a reset for `RESET_DELAY_MS` more.
 * Returns the remaining violations on abort, or if they outlast `getMaxWaitMs()`.
 */
export async function waitWhileSpent(
  source: ChangeSource,
  evaluate: () => Violation[],
  getMaxWaitMs: () => number,
  signal?: AbortSignal,
): Promise<Violation[]> {
  let previous: Violation[] = []
  for (;;) {
    const [violations, nowMs] = [evaluate(), source.clock.now()]
    if (violations.length > 0) {
      if (signal?.aborted || !endsWithin(violations, nowMs, getMaxWaitMs())) return violations
      previous = violations
      await waitForChange(source, getResumeTimeMs(violations) - nowMs, signal)
      continue
    }
    const resetAtMs = getResumeTimeMs(previous.filter(({ type }) => type !== 'pace' && type !== 'backoff'))
    if (nowMs < resetAtMs || nowMs >= resetAtMs + RESET_DELAY_MS) return []
    if (signal?.aborted) return previous
    await waitForChange(source, resetAtMs + RESET_DELAY_MS - nowMs, signal)
  }
}
