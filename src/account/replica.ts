import { getErrorMessage } from '../base/errors.js'
import { emitWarning } from '../sdk/warn.js'
import { getBackoffMs } from '../usage/backoff.js'
import type { Clock } from '../usage/timeline.js'
import { createId, LEASE_DURATION_MS, type RecordChange, removeExpiredLeases } from './lease.js'
import type { AccountStore } from './public-types.js'
import { type AccountRecord, clampFutureTimestamps, createEmptyRecord, mergeRecords, parseRecord } from './record.js'
import { StoreConnection } from './store-connection.js'
import { StoreWatcher } from './store-watcher.js'

export type StoreFailure = { sinceMs: number; reason: string }

type SyncState =
  | { type: 'synced'; hasWarnedOfPolling?: boolean }
  | ({ type: 'failing'; failureCount: number; cancelRetry(): void } & StoreFailure)
  | { type: 'closed' }

type PendingChange = { sequence: number; change: RecordChange }
type Transaction = { change: RecordChange; resolve(isCommitted: boolean): void }

const FIRST_RETRY_MS = 250
const MAX_RETRY_MS = 2000
const CONTENTION_WINDOW_MS = 1000
/** Estimated as the writers of the last second times the active processes. Ten processes never exceed it. */
const MAX_NOTIFICATIONS_PER_SECOND = 100
/** Past this many, the oldest changes reach the store only through their observations. */
const MAX_PENDING_COUNT = 256
const LOST_WRITE_WINDOW_MS = 5000
const MAX_WRITER_COUNT = 64
const WRITER_LIFETIME_MS = 120_000

/** This process's copy of an account's record. It works alone while the store fails, and catches up afterwards. */
export class Replica {
  readonly clock: Clock
  readonly #id = createId()
  readonly #connection: StoreConnection
  readonly #watcher: StoreWatcher
  readonly #onChange: () => void
  #state: SyncState = { type: 'synced' }
  /** The last record that was read or written. */
  #base: { record: AccountRecord; text?: string }
  /** `#base` with the pending changes applied. */
  #record: AccountRecord
  #pending: PendingChange[] = []
  #transactions: Transaction[] = []
  #sequence = 0
  /** The sync in progress, and the one that follows it. */
  #syncs: { last: Promise<void>; queued?: Promise<void> } = { last: Promise.resolve() }

  constructor(name: string, store: AccountStore, localClock: Clock, onChange: () => void) {
    const isContended = (): boolean => localClock.now() - this.#watcher.notifiedAtMs < CONTENTION_WINDOW_MS
    this.#connection = new StoreConnection(name, store, localClock, isContended)
    this.#watcher = new StoreWatcher(name, store, localClock, () => this.sync())
    this.clock = this.#connection.clock
    this.#record = createEmptyRecord(name)
    this.#base = { record: this.#record }
    this.#onChange = onChange
  }

  get record(): AccountRecord {
    return this.#record
  }

  get failure(): StoreFailure | undefined {
    return this.#state.type === 'failing' ? this.#state : undefined
  }

  toStoreTime(localMs: number): number {
    return this.#connection.toStoreTime(localMs)
  }

  /** Applies `change` to this copy now, and to the stored record exactly once. `change` must be pure. */
  update(change: RecordChange, { isUrgent = true } = {}): void {
    this.#pending.push({ sequence: ++this.#sequence, change })
    const oldest = this.#pending.length > MAX_PENDING_COUNT ? this.#pending.shift() : undefined
    if (oldest) this.#base = { ...this.#base, record: oldest.change(this.#base.record) }
    this.#record = change(this.#normalize(this.#record))
    this.#onChange()
    // Under contention, a write that can wait for the next sync would only delay others' admissions.
    if (isUrgent || !this.#watcher.isPaused) void this.sync()
  }

  /**
   * Applies `change` atomically to the latest stored record. It can run more than once, and its last run counts.
   * Resolves with false if the store fails. A write that timed out may have committed, so `change` must be idempotent.
   */
  transact(change: RecordChange): Promise<boolean> {
    if (this.#state.type !== 'synced') return Promise.resolve(false)
    return new Promise((resolve) => {
      this.#transactions.push({ change, resolve })
      void this.sync()
    })
  }

  /** Resolves once the store has this copy's changes and this copy the store's. Does not wait for a failing store. */
  sync(): Promise<void> {
    return this.#state.type === 'failing' ? Promise.resolve() : this.#scheduleSync()
  }

  async close(): Promise<void> {
    if (this.#state.type === 'closed') return
    await (this.#pending.length > 0 ? this.#scheduleSync() : this.#syncs.last)
    if (this.#state.type === 'failing') this.#state.cancelRetry()
    this.#state = { type: 'closed' }
    this.#watcher.close()
  }

  #scheduleSync(): Promise<void> {
    if (this.#syncs.queued) return this.#syncs.queued
    const queued = this.#syncs.last.then(async () => {
      this.#syncs.queued = undefined
      const transactions = this.#transactions.splice(0)
      const isCommitted = await this.#exchange(transactions).then(
        () => this.#handleSuccess(),
        (error: unknown) => this.#handleFailure(error),
      )
      for (const { resolve } of transactions) resolve(isCommitted)
    })
    this.#syncs = { last: queued, queued }
    return queued
  }

  async #exchange(transactions: Transaction[]): Promise<void> {
    await this.#watcher.start()
    // Only a write shows that a failing store works again, and it may have lost the record.
    const isRecovering = this.#state.type === 'failing'
    const hasChanges = this.#pending.length > 0 || transactions.length > 0
    const needsRewrite = isRecovering || (!hasChanges && (await this.#read()))
    if (hasChanges || needsRewrite) await this.#write(transactions, needsRewrite)
    const countWriters = (ageMs: number): number =>
      this.#record.writers?.filter(([, , atMs]) => Math.abs(this.clock.now() - atMs) < ageMs).length ?? 0
    this.#watcher.setBusy(
      countWriters(CONTENTION_WINDOW_MS) * countWriters(LEASE_DURATION_MS) > MAX_NOTIFICATIONS_PER_SECOND,
    )
  }

  /** Returns whether the store lacks this copy's record. */
  async #read(): Promise<boolean> {
    const text = await this.#connection.read()
    if (text === this.#base.text) return text === undefined
    const stored = text === undefined ? undefined : parseRecord(text)
    // Not rewritten at once, which would disturb a process that is removing the directory.
    if (text === undefined) throw new Error('the stored record is deleted')
    if (!stored) return true
    // If a lock is taken over as stale, two processes write at once and one write is lost.
    const [, writtenSequence = 0, writtenAtMs = 0] = this.#findWriter(this.#base.record) ?? []
    const isLost =
      writtenSequence > (this.#findWriter(stored)?.[1] ?? 0) && this.clock.now() - writtenAtMs < LOST_WRITE_WINDOW_MS
    const isSameEpoch = stored.since === this.#base.record.since
    this.#setBase(this.#merge(stored), text)
    return isLost && isSameEpoch
  }

  async #write(transactions: Transaction[], isForced: boolean): Promise<void> {
    const [pending, sequence] = [[...this.#pending], ++this.#sequence]
    const [base, local] = [this.#base.record, this.#record]
    let written = this.#base
    let wasCorrupt = false
    await this.#connection.update((text) => {
      const stored = text === this.#base.text ? this.#base.record : text && parseRecord(text)
      wasCorrupt = text !== undefined && !stored
      const current = stored && stored !== this.#base.record ? this.#merge(stored) : this.#base.record
      const appliedSequence = this.#findWriter(current)?.[1] ?? 0
      // Unless another process has written, the pending changes are applied already.
      const isApplied = current === base
      const unapplied = isApplied ? [] : pending.filter((entry) => entry.sequence > appliedSequence)
      const normalized = this.#normalize(isApplied ? local : current)
      const changed = [...unapplied, ...transactions].reduce((record, { change }) => change(record), normalized)
      if (changed === (isApplied && local !== base ? undefined : normalized) && stored && text && !isForced) {
        written = { record: current, text }
        return undefined
      }
      const record = this.#addWriter(changed, sequence)
      written = { record, text: JSON.stringify(record) }
      return written.text
    })
    if (wasCorrupt && this.#state.type === 'synced')
      this.#warn('the stored record is corrupt. It was replaced with local state.')
    this.#pending = this.#pending.filter((entry) => entry.sequence > sequence)
    this.#setBase(written.record, written.text)
  }

  #findWriter({ writers }: AccountRecord) {
    return writers?.find(([id]) => id === this.#id)
  }

  #addWriter(record: AccountRecord, sequence: number): AccountRecord {
    const nowMs = this.clock.now()
    const others = (record.writers ?? []).filter(([id, , atMs]) => id !== this.#id && nowMs - atMs < WRITER_LIFETIME_MS)
    return { ...record, writers: [...others, [this.#id, sequence, nowMs] as const].slice(-MAX_WRITER_COUNT) }
  }

  #normalize(record: AccountRecord): AccountRecord {
    return removeExpiredLeases(clampFutureTimestamps(record, this.clock.now()), this.clock.now())
  }

  #merge(stored: AccountRecord): AccountRecord {
    const nowMs = this.clock.now()
    return mergeRecords(clampFutureTimestamps(stored, nowMs), clampFutureTimestamps(this.#base.record, nowMs))
  }

  #setBase(record: AccountRecord, text: string | undefined): void {
    const appliedSequence = this.#findWriter(record)?.[1] ?? 0
    this.#base = { record, text }
    this.#pending = this.#pending.filter(({ sequence }) => sequence > appliedSequence)
    this.#record = this.#pending.reduce((current, { change }) => change(current), record)
    this.#onChange()
  }

  #warn(message: string): void {
    emitWarning(`Account ${JSON.stringify(this.#record.name)}: ${message}`)
  }

  #handleSuccess(): true {
    if (this.#state.type === 'closed') return true
    const [previous, { failure }] = [this.#state, this.#watcher]
    if (failure && previous.type === 'synced' && !previous.hasWarnedOfPolling) {
      this.#warn(`notifications do not work (${getErrorMessage(failure.error)}). Reading the store once a second.`)
    }
    this.#state = { type: 'synced', hasWarnedOfPolling: failure !== undefined }
    if (previous.type === 'failing') this.#onChange()
    return true
  }

  #handleFailure(error: unknown): false {
    if (this.#state.type === 'closed') return false
    const reason = getErrorMessage(error)
    const previous = this.#state.type === 'failing' ? this.#state : undefined
    if (previous) previous.cancelRetry()
    else this.#warn(`${reason}. Using local state and retrying.`)
    this.#watcher.stop()
    const { failureCount = 0, sinceMs = this.clock.now() } = previous ?? {}
    const delayMs = getBackoffMs(failureCount, FIRST_RETRY_MS, MAX_RETRY_MS)
    const cancelRetry = this.clock.after(delayMs, () => void this.#scheduleSync())
    this.#state = { type: 'failing', sinceMs, reason, failureCount: failureCount + 1, cancelRetry }
    return false
  }
}
