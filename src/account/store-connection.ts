import pTimeout from 'p-timeout'
import type { Clock } from '../usage/timeline.js'
import type { AccountStore } from './public-types.js'

/** Longer than it takes a killed writer's lock to become stale. */
const TIMEOUT_MS = 3500
const CONTENDED_TIMEOUT_MS = 10_000
const CLOCK_SYNC_INTERVAL_MS = 1000
/** Thrown from an update's callback to write nothing. */
const NO_WRITE = Symbol('no write')

/** One account's access to its store, with timeouts and the store's clock. */
export class StoreConnection {
  /** The store's clock, which all processes on the account share. */
  readonly clock: Clock
  readonly #name: string
  readonly #store: AccountStore
  readonly #localClock: Clock
  readonly #isContended: () => boolean
  #offsetMs = 0
  #clockSyncedAtMs = Number.NEGATIVE_INFINITY

  /** A store that accepts others' writes is contended and not broken, and gets a longer timeout. */
  constructor(name: string, store: AccountStore, localClock: Clock, isContended: () => boolean) {
    this.#name = name
    this.#store = store
    this.#localClock = localClock
    this.#isContended = isContended
    this.clock = { now: () => this.toStoreTime(localClock.now()), after: localClock.after }
  }

  toStoreTime(localMs: number): number {
    return localMs + this.#offsetMs
  }

  async read(): Promise<string | undefined> {
    const [text] = await this.#withTimeout(Promise.all([this.#store.read(this.#name), this.#syncClock()]))
    return text
  }

  /** `change` can run more than once, and never runs after a timeout. It returns undefined to write nothing. */
  async update(change: (text: string | undefined) => string | undefined): Promise<void> {
    let isPending = true
    const write = async (): Promise<void> => {
      await this.#syncClock()
      await this.#store.update(this.#name, (text) => {
        const changed = isPending ? change(text) : undefined
        if (changed === undefined) throw NO_WRITE
        return changed
      })
    }
    try {
      await this.#withTimeout(write())
    } catch (error) {
      if (error !== NO_WRITE) throw error
    } finally {
      isPending = false
    }
  }

  #withTimeout<Result>(work: Promise<Result>): Promise<Result> {
    const createError = (timeoutMs: number): Error => new Error(`the store timed out after ${timeoutMs} ms`)
    const fallback = async (): Promise<Result> => {
      if (!this.#isContended()) throw createError(TIMEOUT_MS)
      return pTimeout(work, {
        milliseconds: CONTENDED_TIMEOUT_MS - TIMEOUT_MS,
        message: createError(CONTENDED_TIMEOUT_MS),
      })
    }
    return pTimeout(work, { milliseconds: TIMEOUT_MS, fallback })
  }

  async #syncClock(): Promise<void> {
    const requestedAtMs = this.#localClock.now()
    if (!this.#store.now || Math.abs(requestedAtMs - this.#clockSyncedAtMs) < CLOCK_SYNC_INTERVAL_MS) return
    const storeMs = await this.#store.now()
    this.#clockSyncedAtMs = this.#localClock.now()
    // The store read its clock between those two times. An offset that fits is kept, so a slow reply changes nothing.
    this.#offsetMs = Math.min(Math.max(this.#offsetMs, storeMs - this.#clockSyncedAtMs), storeMs - requestedAtMs)
  }
}
