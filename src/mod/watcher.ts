import { parsePercentReading } from '../usage/reading.js'
import { toSessionUsage, type UsageState } from '../usage/state.js'
import { type Change, UsageTracker } from '../usage/tracker.js'
import type { BaseUsage } from '../usage/types.js'
import type { Engine, HostUsage } from './host.js'
import type { UsageChange } from './public-types.js'

/** The engine's calls, as closures: the engine does not let `$` itself be passed around. */
export type Host = Engine['clock'] & { getUsage(): Promise<HostUsage>; raiseChange(change: UsageChange): Promise<void> }

function toBaseUsage(state: UsageState): BaseUsage {
  const { rateLimits, plan: _plan, ...rest } = toSessionUsage(state)
  return { rateLimits: rateLimits.map(({ observedAt: _observedAt, ...window }) => window), ...rest }
}

/** Feeds the tracker from `$.session.usage()` and raises its changes. */
export class Watcher {
  readonly #host: Host
  readonly #tracker: UsageTracker
  /** The engine's clock is asynchronous, so it is read once before each job. */
  #nowMs = 0
  #queue: Promise<void> = Promise.resolve()

  constructor(host: Host) {
    this.#host = host
    const after = (delayMs: number, callback: () => void): (() => void) => {
      const timer = host.after(delayMs, () => void this.#enqueue(callback))
      return () => timer.cancel()
    }
    this.#tracker = new UsageTracker(
      { now: () => this.#nowMs, after },
      { onChange: (change) => this.#raiseChange(change) },
    )
  }

  beginTurn(): Promise<void> {
    return this.#enqueue(() => this.#tracker.beginTurn())
  }

  sampleUsage(): Promise<void> {
    return this.#enqueue(() => this.#readUsage())
  }

  endTurn(): Promise<void> {
    return this.#enqueue(() => this.#readUsage().finally(() => this.#tracker.endTurn()))
  }

  async #readUsage(): Promise<void> {
    const { rateLimits = [], context, cost } = await this.#host.getUsage()
    const readings = rateLimits.flatMap(
      (window) => parsePercentReading(window.kind, window.percentUsed, window.resetsAt) ?? [],
    )
    // The engine does not report when a request started, so no reset counts as late.
    const timing = { startedAtMs: 0, arrivedAtMs: this.#nowMs }
    const conversation = { tokens: context?.tokens, contextWindow: context?.window, costUsd: cost?.usd }
    this.#tracker.recordResponse({ readings }, timing, conversation)
  }

  /** Runs jobs one at a time, in order. An error loses that reading, and never ends the turn. */
  #enqueue(job: () => void | Promise<void>): Promise<void> {
    this.#queue = this.#queue
      .then(async () => {
        this.#nowMs = await this.#host.now()
        await job()
      })
      .catch(() => {})
    return this.#queue
  }

  #raiseChange({ state, previous, changed, cause }: Change): void {
    const change: UsageChange = {
      ...toBaseUsage(state),
      ...(previous && { previous: toBaseUsage(previous) }),
      changed: changed.filter((part) => part !== 'plan'),
      cause,
    }
    // Not awaited, so that no listener delays the turn. The engine reports a hook that fails.
    this.#host.raiseChange(change).catch(() => {})
  }
}
