import type { LeaseHolder, LeaseTerms } from '../account/lease.js'
import type { AccountRecord } from '../account/record.js'
import { endsWithin, waitForChange, waitWhileSpent } from '../account/wait.js'
import { logDebug } from '../base/debug.js'
import type { Prediction } from '../estimate/predictor.js'
import type { Violation } from '../limits/violations.js'
import type { AdmissionRequest } from './admission.js'
import type { Decision } from './decision.js'
import { describeDecision } from './decision-log.js'
import { createRunView, type UsageAccount } from './usage-account.js'
import type { WaitAllowance } from './wait-allowance.js'

/** What a pending request needs of its controller. */
export type RequestHost = {
  account: UsageAccount
  runId: string
  hasBudget: boolean
  waits: WaitAllowance
  refresh?(maxAgeMs: number): Promise<unknown>
  predict(request: AdmissionRequest): Prediction
  decide(record: AccountRecord, request: AdmissionRequest, options: { canRefresh: boolean; leaseId?: string }): Decision
  getMaxWaitMs(): number
  /** Returns a value that changes with the run's limits, and when it fails. */
  getRevision(): unknown
  onPause(violations: readonly Violation[]): void
  onResume(): void
}

type FinalDecision = Decision & { type: 'admit' | 'refuse' | 'unknown' }

/** A request is refreshed at most once between two waits: `refreshed` and `queued` remember that. */
type Progress =
  | { type: 'deciding' | 'refreshed' }
  | { type: 'refreshing'; maxAgeMs: number }
  | { type: 'queued'; next: 'deciding' | 'refreshed' }
  | { type: 'waiting'; violations: readonly Violation[] }
  | { type: 'decided'; decision: FinalDecision }

const CANCELLED: FinalDecision = { type: 'unknown', reason: 'the request was cancelled while it was queued' }

/** Takes one request from its arrival to its admission or refusal. Without `holder` it reserves nothing. */
export class PendingRequest {
  readonly #host: RequestHost
  readonly #request: AdmissionRequest
  readonly #holder: LeaseHolder | undefined
  readonly #options: { signal?: AbortSignal; canWait?: boolean }
  readonly #cancellation = new AbortController()
  #progress: Progress = { type: 'deciding' }

  constructor(
    host: RequestHost,
    request: AdmissionRequest,
    holder: LeaseHolder | undefined,
    options: { signal?: AbortSignal; canWait?: boolean },
  ) {
    this.#host = host
    this.#request = request
    this.#holder = holder
    this.#options = options
  }

  /** Empty unless the request is waiting. */
  get waitViolations(): readonly Violation[] {
    return this.#progress.type === 'waiting' ? this.#progress.violations : []
  }

  abort(): void {
    this.#cancellation.abort('caller')
  }

  /** The lease is held only if the decision is `admit`. */
  async resolve(): Promise<{ decision: FinalDecision; abortedBy?: 'caller' | 'signal' }> {
    const [{ signal }, cancellation] = [this.#options, this.#cancellation]
    const cancel = (): void => cancellation.abort('signal')
    signal?.addEventListener('abort', cancel)
    if (signal?.aborted) cancel()
    try {
      while (this.#progress.type !== 'decided') this.#progress = await this.#advance(this.#progress)
      return { decision: this.#progress.decision, abortedBy: cancellation.signal.reason }
    } finally {
      signal?.removeEventListener('abort', cancel)
      if (this.#progress.type !== 'decided' || this.#progress.decision.type !== 'admit') this.#holder?.release()
    }
  }

  async #advance(progress: Progress): Promise<Progress> {
    if (progress.type === 'waiting') return this.#wait(progress.violations)
    if (progress.type === 'refreshing') await this.#host.refresh?.(progress.maxAgeMs)
    else if (progress.type === 'queued') await this.#waitInQueue(progress.next)
    else return this.#decide(progress.type === 'refreshed' ? 'refreshed' : 'deciding')
    if (this.#cancellation.signal.aborted) return { type: 'decided', decision: CANCELLED }
    return { type: progress.type === 'queued' ? progress.next : 'refreshed' }
  }

  #evaluate(record: AccountRecord, stage: 'deciding' | 'refreshed'): Decision {
    const canRefresh = stage === 'deciding' && this.#host.refresh !== undefined
    return this.#host.decide(record, this.#request, { canRefresh, leaseId: this.#holder?.id })
  }

  async #decide(stage: 'deciding' | 'refreshed'): Promise<Progress> {
    const { account, hasBudget } = this.#host
    // Without an await here, the reservation shares one write with a settlement just before it.
    if (hasBudget && account.savedBudget?.needsLoad) await account.savedBudget.load()
    const decision = await this.#decideAndReserve(stage)
    if (!decision) return { type: stage }
    if (logDebug.enabled)
      logDebug('%s', describeDecision(decision, this.#host.predict(this.#request).cost, createRunView(account)))
    if (decision.type === 'refresh') return { type: 'refreshing', maxAgeMs: decision.maxAgeMs }
    if (decision.type === 'queue')
      return this.#holder ? { type: 'queued', next: stage } : { type: 'decided', decision: { type: 'admit' } }
    const waits =
      decision.type === 'refuse' &&
      this.#options.canWait !== false &&
      endsWithin(decision.violations, account.clock.now(), this.#host.getMaxWaitMs())
    return waits ? { type: 'waiting', violations: decision.violations } : { type: 'decided', decision }
  }

  #toLease(decision: Decision): LeaseTerms | undefined {
    if (decision.type !== 'queue' && (decision.type !== 'admit' || decision.isForeign)) return undefined
    const type = decision.type === 'queue' ? 'ticket' : decision.probe ? 'probe' : 'reservation'
    // A request that already has a ticket renews it on a timer.
    if (type === this.#holder?.type) return undefined
    return { type, predicted: this.#host.predict(this.#request).cost, runId: this.#host.runId }
  }

  /**
   * Decides on the latest stored record. An admission takes its reservation, and a queued request its ticket.
   * Resolves with undefined if that record shows that the saved budget has changed.
   */
  async #decideAndReserve(stage: 'deciding' | 'refreshed'): Promise<Decision | undefined> {
    const [{ account, hasBudget }, holder] = [this.#host, this.#holder]
    let decision: Decision | undefined
    let lease: LeaseTerms | undefined
    const reserve = (record: AccountRecord): AccountRecord => {
      const isBudgetCurrent = !hasBudget || (account.savedBudget?.isCurrent(record) ?? true)
      decision = isBudgetCurrent || account.storeFailure ? this.#evaluate(record, stage) : undefined
      lease = decision && holder && this.#toLease(decision)
      if (!holder || !lease) return record
      const isStaleProbe = decision?.type === 'admit' && decision.probe === 'stale'
      return holder.put(isStaleProbe ? { ...record, probedAt: account.clock.now() } : record, lease)
    }
    if (!holder) await account.sync()
    // A request without a budget must not wait for the store.
    if (holder && hasBudget && (await account.transact(reserve)) && decision) {
      if (lease) holder.hold(lease)
      return decision
    }
    if (holder && hasBudget && account.savedBudget?.isCurrent() === false && !account.storeFailure) return undefined
    reserve(account.record)
    if (lease) holder?.take(lease)
    return decision
  }

  async #waitInQueue(stage: 'deciding' | 'refreshed'): Promise<void> {
    const [{ account }, { signal }] = [this.#host, this.#cancellation]
    for (;;) {
      const decision = this.#evaluate(account.record, stage)
      if (decision.type !== 'queue' || signal.aborted) return
      const getInputs = (): unknown[] => [
        account.record.leases,
        account.record.estimate,
        account.record.facts,
        account.storeFailure,
        this.#host.getRevision(),
      ]
      const inputs = getInputs()
      // A clock that is set back must not extend the wait.
      const startMs = account.clock.now()
      const isUnchanged = (nowMs: number): boolean =>
        nowMs >= startMs && nowMs < decision.untilMs && getInputs().every((input, index) => input === inputs[index])
      do await waitForChange(account, decision.untilMs - account.clock.now(), signal)
      while (!signal.aborted && isUnchanged(account.clock.now()))
    }
  }

  async #wait(firstViolations: readonly Violation[]): Promise<Progress> {
    const [{ account, waits, getMaxWaitMs, onPause, onResume }, { signal }] = [this.#host, this.#cancellation]
    const evaluate = (): Violation[] => {
      const decision = this.#evaluate(account.record, 'refreshed')
      if (decision.type !== 'refuse') return []
      this.#progress = { type: 'waiting', violations: decision.violations }
      return decision.violations
    }
    this.#holder?.release()
    if (!waits.isWaiting) onPause(firstViolations)
    waits.begin()
    account.changes.emit('change')
    const remaining = await waitWhileSpent(account, evaluate, getMaxWaitMs, signal).finally(() => waits.end())
    if (remaining.length > 0 || signal.aborted) {
      return {
        type: 'decided',
        decision: { type: 'refuse', violations: remaining.length > 0 ? remaining : [...firstViolations] },
      }
    }
    if (!waits.isWaiting) onResume()
    return { type: 'deciding' }
  }
}
