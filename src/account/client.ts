import { EventEmitter } from 'node:events'
import { advanceLedger, setPlanType } from '../estimate/ledger.js'
import { toRecord } from '../sdk/fields.js'
import { hashText } from '../sdk/refresher.js'
import { emitWarning } from '../sdk/warn.js'
import { isRepetition, mergeObservations } from '../usage/concurrent.js'
import type { Observation } from '../usage/observations.js'
import type { Report, Timing } from '../usage/report.js'
import { toAccountObservations } from '../usage/scope.js'
import { discountStaleRefresh } from '../usage/stale-refresh.js'
import type { Clock } from '../usage/timeline.js'
import { isInFlight, listPredictedCosts, type RecordChange } from './lease.js'
import {
  type AccountRecord,
  clampFutureTimestamps,
  clearUsage,
  createEmptyRecord,
  isOtherLogin,
  type LoginHashes,
} from './record.js'
import type { StoreFailure } from './replica.js'
import type { SavedBudget } from './saved-budget.js'
import { SharedAccount } from './shared-account.js'
import { memoryStore } from './stores/memory.js'

export function addObservations(
  record: AccountRecord,
  observations: readonly Observation[],
  nowMs: number,
  ownLeaseId?: string,
): AccountRecord {
  const facts = mergeObservations(
    record.facts,
    observations.filter(({ to }) => to >= record.since),
  )
  const inFlight = listPredictedCosts(
    (record.leases ?? []).filter((lease) => isInFlight(lease) && lease.id !== ownLeaseId),
  )
  return { ...record, facts, estimate: advanceLedger(record.estimate, facts, nowMs, inFlight) }
}

/**
 * One run's view of an account. It writes under the run's login, and remembers what the run saw itself.
 * Without an account, or once another login has taken it, the run uses a private one.
 */
export class AccountClient {
  /** Emits `change`, with its cause if there is one. */
  readonly changes = new EventEmitter().setMaxListeners(0)
  readonly clock: Clock
  readonly #shared: SharedAccount | undefined
  readonly #detach: (() => Promise<void>) | undefined
  #private: SharedAccount | undefined
  #hashes: LoginHashes = {}
  #ownObservations: readonly Observation[] = []
  readonly #forwardChange = (cause: unknown): void => void this.changes.emit('change', cause)

  constructor(shared?: SharedAccount) {
    this.#shared = shared
    this.clock = { now: () => this.account.clock.now(), after: (...timer) => this.account.clock.after(...timer) }
    shared?.changes.on('change', this.#forwardChange)
    shared?.store.prepare?.()
    this.#detach = shared?.attach()
  }

  get isShared(): boolean {
    return this.account === this.#shared
  }

  get account(): SharedAccount {
    if (this.#shared && !isOtherLogin(this.#shared.replica.record, this.#hashes)) return this.#shared
    if (!this.#private) {
      this.#private = new SharedAccount('private', memoryStore())
      this.#private.changes.on('change', this.#forwardChange)
    }
    return this.#private
  }

  get record(): AccountRecord {
    return this.account.replica.record
  }

  get ownObservations(): readonly Observation[] {
    const own = { ...createEmptyRecord(''), facts: this.#ownObservations }
    this.#ownObservations = clampFutureTimestamps(own, this.clock.now()).facts
    return this.#ownObservations
  }

  get savedBudget(): SavedBudget | undefined {
    return this.#shared?.savedBudget
  }

  get storeFailure(): StoreFailure | undefined {
    return this.account.replica.failure
  }

  /** Takes the SDK's `accountInfo()`, which names no login for a token. */
  identifyLogin(info: unknown): void {
    const { email, organization, subscriptionType } = toRecord(info)
    if (this.#shared && typeof email === 'string' && email !== '') {
      const login = hashText(JSON.stringify([this.#shared.name, email.toLowerCase(), organization]))
      const isReplaced = this.#hashes.login !== undefined && this.#hashes.login !== login
      if (isReplaced) this.#forgetOwnUsage()
      if (login !== this.#hashes.login) this.#claim({ ...(!isReplaced && this.#hashes), login })
    }
    this.identifyPlan(subscriptionType)
  }

  /** Takes the CLI's name for the plan, such as `max` or `Claude Max`. */
  identifyPlan(name: unknown): void {
    const planType = typeof name === 'string' ? /max|team|pro/.exec(name.toLowerCase())?.[0] : undefined
    if (!planType || planType === this.record.estimate.planType) return
    this.update((record) => ({ ...record, estimate: setPlanType(record.estimate, planType) }))
  }

  /** Takes the organization id of a response. Another id than before means that the login was replaced. */
  identifyOrganization(id: string): void {
    const organization = hashText(JSON.stringify([this.#shared?.name, id]))
    if (organization === this.#hashes.organization) return
    const isReplaced = this.#hashes.organization !== undefined
    if (isReplaced) this.#forgetOwnUsage()
    // The SDK keeps naming the old login after the credentials are replaced.
    this.#claim({ ...(!isReplaced && this.#hashes), organization })
  }

  /** Records a response to `request`, or a refresh. `timing` is on this machine's clock. */
  recordReport(
    report: Report,
    timing: Timing,
    request: Parameters<typeof toAccountObservations>[3] & { leaseId?: string } = {},
  ): void {
    const { replica } = this.account
    const [startedAtMs, arrivedAtMs] = [
      replica.toStoreTime(timing.startedAtMs),
      replica.toStoreTime(timing.arrivedAtMs),
    ]
    const known = mergeObservations(replica.record.facts, this.ownObservations)
    const credible = discountStaleRefresh(report, { startedAtMs, arrivedAtMs }, known)
    const observations = toAccountObservations(credible.report, credible.timing, known, request)
    this.#ownObservations = mergeObservations(this.#ownObservations, observations)
    const [nowMs, hashes] = [this.clock.now(), this.#hashes]
    const isUrgent = Boolean(report.refresh) || !isRepetition(replica.record.facts, observations)
    const change: RecordChange = (record) => {
      const pull = report.refresh ? { ...record.pull, answeredAt: arrivedAtMs } : record.pull
      return addObservations({ ...record, ...hashes, pull }, observations, nowMs, request.leaseId)
    }
    replica.update(this.#restrictToLogin(change), { isUrgent })
  }

  update(change: RecordChange): void {
    this.account.replica.update(this.#restrictToLogin(change))
  }

  transact(change: RecordChange): Promise<boolean> {
    return this.account.replica.transact(this.#restrictToLogin(change))
  }

  sync(): Promise<void> {
    return this.account.replica.sync()
  }

  /** Resolves once everything that the run reported is stored. */
  async close(): Promise<void> {
    this.#shared?.changes.off('change', this.#forwardChange)
    await Promise.all([this.#shared?.replica.sync(), this.#private?.close()])
    await this.#detach?.()
  }

  #forgetOwnUsage(): void {
    this.#ownObservations = []
    void this.#private?.forget()
  }

  #restrictToLogin(change: RecordChange): RecordChange {
    const hashes = this.isShared ? this.#hashes : {}
    return (record) => (isOtherLogin(record, hashes) ? record : change(record))
  }

  #claim(hashes: LoginHashes): void {
    this.#hashes = hashes
    if (!this.#shared) return
    const { replica, name, onOtherLogin } = this.#shared
    if (Object.entries(hashes).every(([key, hash]) => replica.record[key as keyof LoginHashes] === hash)) return
    if (isOtherLogin(replica.record, hashes)) {
      if (onOtherLogin) {
        onOtherLogin()
        return
      }
      emitWarning(`Account ${JSON.stringify(name)} had another login's usage, and was reset.`)
    }
    // A response that named the new login arrived just before this call, and must survive the reset.
    const since = Math.max(replica.clock.now() - 1000, replica.record.since + 1)
    replica.update((record) => {
      if (!isOtherLogin(record, hashes)) return { ...record, ...hashes }
      if (onOtherLogin || record.since >= since) return record
      return { ...clearUsage(record, since), ...hashes, formerLogin: hashes.login ? undefined : record.login }
    })
  }
}
