import pTimeout from 'p-timeout'
import type { Clock } from '../usage/timeline.js'
import type { AccountStore } from './public-types.js'

type WatchState =
  | { type: 'idle' | 'closed' }
  | { type: 'watching' | 'paused'; stop(): void }
  | { type: 'polling'; error: unknown; retryAtMs: number; stop(): void }

const WATCH_TIMEOUT_MS = 2000
const POLL_INTERVAL_MS = 1000
const WATCH_RETRY_MS = 30_000
const PAUSE_MS = 500

/** Calls `sync` when an account's record may have changed: on notification or, while that fails, once a second. */
export class StoreWatcher {
  readonly #subscribe: (onChange: () => void, onError: (error: unknown) => void) => Promise<() => void>
  readonly #clock: Clock
  readonly #sync: () => Promise<void>
  #state: WatchState = { type: 'idle' }
  #notifiedAtMs = 0

  constructor(name: string, store: AccountStore, clock: Clock, sync: () => Promise<void>) {
    this.#subscribe = async (onChange, onError) => {
      const unsubscribe = await store.watch(name, onChange, onError)
      const timer = store.catchUpIntervalMs ? setInterval(sync, store.catchUpIntervalMs).unref() : undefined
      return () => {
        clearInterval(timer)
        unsubscribe()
      }
    }
    this.#clock = clock
    this.#sync = sync
  }

  get notifiedAtMs(): number {
    return this.#notifiedAtMs
  }

  /** Whether many processes are writing, so that the next sync is on a timer. */
  get isPaused(): boolean {
    return this.#state.type === 'paused'
  }

  /** Why notifications do not work, if they do not. */
  get failure(): { error: unknown } | undefined {
    return this.#state.type === 'polling' ? this.#state : undefined
  }

  /** Subscribes if needed. Never rejects. */
  async start(): Promise<void> {
    const state = this.#state
    if (state.type !== 'idle' && !(state.type === 'polling' && state.retryAtMs <= this.#clock.now())) return
    const onError = (): void => {
      this.stop()
      void this.#sync()
    }
    const onChange = (): void => {
      this.#notifiedAtMs = this.#clock.now()
      void this.#sync()
    }
    const subscribing = this.#subscribe(onChange, onError).then((stop) => {
      if (this.#state.type === 'idle' || this.#state.type === 'polling') this.#setState({ type: 'watching', stop })
      else stop()
    })
    await pTimeout(subscribing, { milliseconds: WATCH_TIMEOUT_MS }).catch((error: unknown) => {
      if (this.#state.type !== 'closed') this.#schedulePoll(error, this.#clock.now() + WATCH_RETRY_MS)
    })
  }

  /** Every write notifies every process. While many write, this one unsubscribes and syncs `PAUSE_MS` after its last sync. */
  setBusy(isBusy: boolean): void {
    const { type } = this.#state
    if (isBusy) this.#notifiedAtMs = this.#clock.now()
    if (type !== 'watching' && type !== 'paused') return
    if (isBusy) this.#setState({ type: 'paused', stop: this.#clock.after(PAUSE_MS, () => void this.#sync()) })
    else if (type === 'paused') {
      this.stop()
      void this.#sync()
    }
  }

  /** Unsubscribes until the next `start`. */
  stop(): void {
    if (this.#state.type !== 'closed') this.#setState({ type: 'idle' })
  }

  close(): void {
    this.#setState({ type: 'closed' })
  }

  #setState(state: WatchState): void {
    if ('stop' in this.#state) this.#state.stop()
    this.#state = state
  }

  #schedulePoll(error: unknown, retryAtMs: number): void {
    const stop = this.#clock.after(POLL_INTERVAL_MS, () => {
      this.#schedulePoll(error, retryAtMs)
      void this.#sync()
    })
    this.#setState({ type: 'polling', error, retryAtMs, stop })
  }
}
