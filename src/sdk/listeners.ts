import type { Window } from '../usage/snapshot.js'
import { toObservedWindow } from '../usage/state.js'
import { Threshold, validatePercent } from '../usage/threshold.js'
import type { Clock } from '../usage/timeline.js'
import type { ThresholdCrossing } from './public-types.js'
import { emitWarning } from './warn.js'

type Subscription<Event> = { listener: (event: Event) => unknown; isActive: boolean }
type ThresholdSubscription = Subscription<ThresholdCrossing> & { percent: number; threshold: Threshold }

function subscribe<Entry extends Subscription<never>>(subscriptions: Set<Entry>, entry: Entry): () => void {
  if (typeof entry.listener !== 'function') throw new TypeError('A usage listener must be a function.')
  subscriptions.add(entry)
  return () => {
    entry.isActive = false
    subscriptions.delete(entry)
  }
}

/** Calls listeners outside the message stream, so that nothing they do or throw affects the run. */
export class Listeners<Change> {
  readonly #clock: Clock
  readonly #getWindows: () => readonly Window[]
  readonly #changes = new Set<Subscription<Change>>()
  readonly #thresholds = new Set<ThresholdSubscription>()
  /** The subscriptions whose listeners were called in this iteration of the event loop. */
  readonly #justAlerted = new Set<ThresholdSubscription>()
  #running: unknown

  constructor(clock: Clock, getWindows: () => readonly Window[]) {
    this.#clock = clock
    this.#getWindows = getWindows
  }

  onChange(listener: (change: Change) => unknown): () => void {
    return subscribe(this.#changes, { listener, isActive: true })
  }

  onThreshold(percent: number, listener: (crossing: ThresholdCrossing) => unknown): () => void {
    const message = validatePercent(percent)
    if (message) throw new RangeError(`onThreshold ${message}.`)
    const threshold = new Threshold(percent)
    // A listener that subscribes again from its alert has seen that crossing, and would loop forever.
    const isResubscribing = (other: ThresholdSubscription): boolean => !other.isActive || other === this.#running
    if ([...this.#justAlerted].some((other) => other.percent === percent && isResubscribing(other))) {
      threshold.takeCrossings(this.#getWindows(), this.#clock.now() / 1000)
    }
    const unsubscribe = subscribe(this.#thresholds, { listener, isActive: true, percent, threshold })
    this.checkThresholds()
    return unsubscribe
  }

  /** Each listener gets its own copy of `change`. */
  emitChange(change: Change): void {
    for (const subscription of this.#changes) this.#notify(subscription, JSON.parse(JSON.stringify(change)))
  }

  checkThresholds(): void {
    for (const subscription of this.#thresholds) {
      for (const window of subscription.threshold.takeCrossings(this.#getWindows(), this.#clock.now() / 1000)) {
        this.#notify(subscription, { ...toObservedWindow(window), threshold: subscription.percent }, () => {
          if (this.#justAlerted.size === 0) this.#clock.after(0, () => this.#justAlerted.clear())
          this.#justAlerted.add(subscription)
        })
      }
    }
  }

  /** Calls that are already scheduled still happen. */
  clear(): void {
    this.#changes.clear()
    this.#thresholds.clear()
  }

  #notify<Event>(subscription: Subscription<Event>, event: Event, onCall?: () => void): void {
    Promise.resolve()
      .then(() => {
        if (!subscription.isActive) return undefined
        onCall?.()
        this.#running = subscription
        try {
          return subscription.listener(event)
        } finally {
          this.#running = undefined
        }
      })
      .catch((error: unknown) => emitWarning('A usage listener failed.', error))
  }
}
