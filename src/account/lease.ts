// The one lease primitive: for a refresh, a probe, a reservation and a position in the queue.

import { randomUUID } from 'node:crypto'
import { UNLABELLED } from '../estimate/attribution.js'
import type { CountedCost } from '../estimate/filter.js'
import { recordCost } from '../estimate/ledger.js'
import { extendPrediction } from '../estimate/predictor.js'
import type { Clock } from '../usage/timeline.js'
import { type AccountRecord, CLOCK_SKEW_MS, type Lease } from './record.js'

export type RecordChange = (record: AccountRecord) => AccountRecord
export type LeaseTerms = Pick<Lease, 'type' | 'predicted' | 'runId'>
type LeaseStore = { readonly clock: Clock; update(change: RecordChange): void }

export const LEASE_DURATION_MS = 20_000

const RENEWAL_MS = LEASE_DURATION_MS / 2

export const createId = (): string => randomUUID().slice(-12)

export const isInFlight = ({ type }: LeaseTerms): boolean => type === 'reservation' || type === 'probe'

export const listPredictedCosts = (leases: readonly Lease[]): CountedCost[] =>
  leases.flatMap(({ predicted }) => predicted ?? [])

/** A lease that ends later than any holder could have set, as after a clock step, is not live either. */
export function listLiveLeases({ leases = [] }: AccountRecord, nowMs: number): Lease[] {
  return leases.filter(
    ({ expiresAtMs }) => expiresAtMs > nowMs && expiresAtMs <= nowMs + LEASE_DURATION_MS + CLOCK_SKEW_MS,
  )
}

/** Removes the leases that are not live. A dead holder's request was probably served, so its cost is recorded. */
export function removeExpiredLeases(record: AccountRecord, nowMs: number): AccountRecord {
  const leases = listLiveLeases(record, nowMs)
  if (leases.length === (record.leases?.length ?? 0)) return record
  let { estimate } = record
  for (const lease of record.leases ?? []) {
    if (!leases.includes(lease) && lease.predicted && isInFlight(lease))
      estimate = recordCost(estimate, lease.predicted, nowMs, UNLABELLED)
  }
  return { ...record, leases, estimate }
}

/** A lease that this process takes inside a transaction, renews at half its duration, and releases. */
export class LeaseHolder {
  readonly id = createId()
  readonly #store: LeaseStore
  #lease: LeaseTerms | undefined
  #cancelRenewal: (() => void) | undefined
  #expiresAtMs = Number.POSITIVE_INFINITY
  #hasLapsed = false

  constructor(store: LeaseStore) {
    this.#store = store
  }

  get type(): Lease['type'] | undefined {
    return this.#lease?.type
  }

  /** Whether a reservation expired while this process was suspended, so that its predicted cost is recorded already. */
  get hasLapsed(): boolean {
    return (
      this.#hasLapsed ||
      (this.#lease !== undefined && isInFlight(this.#lease) && this.#expiresAtMs <= this.#store.clock.now())
    )
  }

  /** Returns `record` with the lease. Idempotent: a lease that is already there keeps its position. */
  put(record: AccountRecord, lease: LeaseTerms): AccountRecord {
    const entry = { id: this.id, ...lease, expiresAtMs: this.#store.clock.now() + LEASE_DURATION_MS }
    const { leases = [] } = record
    const index = leases.findIndex(({ id }) => id === this.id)
    return { ...record, leases: index === -1 ? [...leases, entry] : leases.with(index, entry) }
  }

  /** Call once the transaction that took the lease has ended. */
  hold(lease: LeaseTerms, ageMs = 0): void {
    this.#hasLapsed = this.hasLapsed
    this.#lease = lease
    this.#expiresAtMs = this.#store.clock.now() + LEASE_DURATION_MS
    this.#cancelRenewal?.()
    this.#cancelRenewal = this.#store.clock.after(RENEWAL_MS, () => {
      const elapsedMs = ageMs + RENEWAL_MS
      const predicted =
        lease.predicted && isInFlight(lease) ? extendPrediction(lease.predicted, elapsedMs) : lease.predicted
      this.#store.update((record) => this.put(record, { ...lease, predicted }))
      this.hold(lease, elapsedMs)
    })
  }

  /** Takes the lease without a transaction. */
  take(lease: LeaseTerms): void {
    this.#store.update((record) => this.put(record, lease))
    this.hold(lease)
  }

  /** Releases the lease and applies `change` in the same write. */
  release(change?: RecordChange): void {
    if (!this.#lease && !change) return
    this.#cancelRenewal?.()
    this.#lease = undefined
    this.#store.update((record) => {
      const released = { ...record, leases: record.leases?.filter(({ id }) => id !== this.id) }
      return change ? change(released) : released
    })
  }
}
