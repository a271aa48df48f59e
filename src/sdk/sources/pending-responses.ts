import type { Timing } from '../../usage/report.js'
import { RecentSet } from '../recent-set.js'

/**
 * Tracks responses whose usage is not yet known, and calls `onSettled` once for each. Without its headers, a response
 * shows only as assistant messages that share an id, and the CLI's event for it comes later or not at all.
 */
export class PendingResponses {
  readonly #onSettled: () => void
  readonly #seenIds = new RecentSet(1024)
  /** The agents that have a pending response, in the order of their last message. */
  readonly #responses = new Map<unknown, Timing>()
  /** The agents that may have a request in flight, with its earliest start. */
  readonly #requestStartsMs = new Map<unknown, number>()
  #lastInputAtMs: number

  constructor(nowMs: number, onSettled: () => void) {
    this.#lastInputAtMs = nowMs
    this.#onSettled = onSettled
  }

  /** Records that `agent` has the input for its next request. */
  recordInput(agent: unknown, atMs: number): void {
    this.#lastInputAtMs = atMs
    this.#requestStartsMs.set(agent, atMs)
  }

  recordResponse(agent: unknown, messageId: string, writtenAtMs: number, nowMs: number): void {
    let timing = this.#responses.get(agent)
    if (this.#seenIds.add(messageId)) {
      this.#settle(agent)
      const startedAtMs = Math.min(this.#requestStartsMs.get(agent) ?? this.#lastInputAtMs, writtenAtMs)
      timing = { startedAtMs, arrivedAtMs: nowMs }
      this.#requestStartsMs.delete(agent)
    }
    this.#responses.delete(agent)
    if (timing) this.#responses.set(agent, timing)
  }

  /** Returns a span that covers every response that an event could belong to. */
  getTiming(nowMs: number): Timing {
    const spans = [
      ...this.#responses.values(),
      ...[...this.#requestStartsMs.values()].map((startedAtMs) => ({ startedAtMs, arrivedAtMs: nowMs })),
    ]
    if (spans.length === 0) return { startedAtMs: this.#lastInputAtMs, arrivedAtMs: nowMs }
    return {
      startedAtMs: Math.min(...spans.map((span) => span.startedAtMs)),
      arrivedAtMs: Math.max(...spans.map((span) => span.arrivedAtMs)),
    }
  }

  /** An event belongs to the response with the last message, or to one that yielded no message. */
  recordEvent(): void {
    for (const agent of [...this.#responses.keys()].slice(-1)) this.#responses.delete(agent)
    this.#onSettled()
  }

  recordEnd(agent: unknown): void {
    this.#requestStartsMs.delete(agent)
    this.#settle(agent)
  }

  settleAll(): void {
    for (const agent of this.#responses.keys()) this.#settle(agent)
  }

  #settle(agent: unknown): void {
    if (this.#responses.delete(agent)) this.#onSettled()
  }
}
