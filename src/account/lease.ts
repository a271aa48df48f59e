// The one lease primitive: for a refresh, a probe, a reservation and a position in the queue.
import { randomUUID } from 'node:crypto'
import { UNLABELLED } from '../usage/attribution.js'
import { EMPTY_LEDGER, recordCost } from '../usage/ledger.js'
import type { Clock } from '../usage/timeline.js'
import { type AccountRecord, CLOCK_SKEW_MS, type Lease } from './record.js'

export type RecordChange = (record: AccountRecord) => AccountRecord
type LeaseStore = { readonly clock: Clock; update(change: RecordChange): void }

export const LEASE_DURATION_MS = 20_000

export const createId = (): string => randomUUID().slice(-12)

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
  let { ledger = EMPTY_LEDGER } = record
  for (const lease of record.leases ?? []) {
    if (leases.includes(lease) || !lease.cost || lease.type === 'ticket') continue
    ledger = recordCost(ledger, { ...lease.cost, settledAtMs: nowMs }, UNLABELLED)
  }
  return { ...record, leases, ledger }
}

/** A lease that this process takes inside a transaction, renews at half its duration, and releases. */
export class LeaseHolder {
  readonly id = createId()
  readonly #store: LeaseStore
  #lease: Pick<Lease, 'type' | 'cost'> | undefined
  #cancelRenewal: (() => void) | undefined

  constructor(store: LeaseStore) {
    this.#store = store
  }

  get type(): Lease['type'] | undefined {
    return this.#lease?.type
  }

  /** Returns `record` with the lease. Idempotent: a lease that is already there keeps its position. */
  put(record: AccountRecord, lease: Pick<Lease, 'type' | 'cost'>): AccountRecord {
    const entry = { id: this.id, ...lease, expiresAtMs: this.#store.clock.now() + LEASE_DURATION_MS }
    const { leases = [] } = record
    const index = leases.findIndex(({ id }) => id === this.id)
    return { ...record, leases: index === -1 ? [...leases, entry] : leases.with(index, entry) }
  }

  /** Call once the transaction that took the lease has ended. */
  hold(lease: Pick<Lease, 'type' | 'cost'>): void {
    this.#lease = lease
    this.#cancelRenewal?.()
    this.#cancelRenewal = this.#store.clock.after(LEASE_DURATION_MS / 2, () => {
      this.#store.update((record) => this.put(record, lease))
      this.hold(lease)
    })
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
