import { LeaseHolder } from '../account/lease.js'
import type { AccountRecord, Lease } from '../account/record.js'
import { endsWithin, waitForChange, waitWhileSpent } from '../account/wait.js'
import { logDebug } from '../base/debug.js'
import { UNLABELLED } from '../usage/attribution.js'
import { isNearLimit, isUsageKnown } from '../usage/budget.js'
import type { BudgetState } from '../usage/budget-types.js'
import type { ModelCost } from '../usage/calibration.js'
import { clearRefusals, recordRefusals } from '../usage/estimate.js'
import { EMPTY_LEDGER } from '../usage/ledger.js'
import type { Limits } from '../usage/parse-budget.js'
import type { Report, Timing } from '../usage/report.js'
import { toSpentState, type Violation } from '../usage/violations.js'
import {
  type Admission,
  type AdmissionRequest,
  createSpentRefusal,
  createUnknownRefusal,
  type Refusal,
} from './admission.js'
import { CostRecorder } from './cost-recorder.js'
import { createRunView, type Decision, decideAdmission } from './decision.js'
import { describeDecision } from './decision-log.js'
import type { ProbeReason } from './probe.js'
import { ResponseCoverage } from './response-coverage.js'
import type { UsageAccount } from './usage-account.js'
import { WaitAllowance } from './wait-allowance.js'

export type ControllerOptions = {
  /** Without limits every request is admitted, and its cost is still recorded. */
  limits?: Limits
  label?: string
  /** Refreshes the account unless a refresh is newer than `maxAgeMs`. Absent if the host cannot refresh. */
  refresh?(maxAgeMs: number): Promise<unknown>
  /** Whether responses are expected to report per-model windows. */
  hasResponseHeaders?: boolean
  /** Whether another controller reserves and records the same requests on this account. This one then only checks. */
  isNested?: boolean
}

/** `signal` ends a wait. With `canWait: false` a spent budget refuses at once, but the request can still queue. */
export type AcquireOptions = { signal?: AbortSignal; canWait?: boolean }

/** One request on its way through the controller. */
type Attempt = {
  request: AdmissionRequest
  cost?: ModelCost
  holder?: LeaseHolder
  hasRefreshed: boolean
  hasWaited: boolean
}

const STORE_GRACE_MS = 30_000

function getLeaseType(decision: Decision): Lease['type'] | undefined {
  if (decision.type === 'admit') return decision.probe ? 'probe' : 'reservation'
  return decision.type === 'queue' ? 'ticket' : undefined
}

/** Decides whether each request of one run may begin, holds it while it may not, and is told how it ended. */
export class AdmissionController {
  readonly costs: CostRecorder
  readonly coverage: ResponseCoverage
  readonly #account: UsageAccount
  readonly #refresh: ControllerOptions['refresh']
  readonly #isNested: boolean
  readonly #waits: WaitAllowance
  readonly #leaseIds = new Set<string>()
  readonly #pending = new Set<AbortController>()
  #limits: Limits | undefined
  /** Why every later request is refused. */
  #failureReason: string | undefined
  /** The request that `getState` describes, with the violations that it last waited for. */
  #last: Pick<Attempt, 'request' | 'cost'> & { violations?: readonly Violation[] } = { request: {} }
  #hasAdmitted = false

  constructor(
    account: UsageAccount,
    { limits, label = UNLABELLED, refresh, hasResponseHeaders = false, isNested = false }: ControllerOptions,
  ) {
    this.#account = account
    this.#limits = limits
    this.#refresh = refresh
    this.#isNested = isNested
    this.#waits = new WaitAllowance(account.clock)
    this.costs = new CostRecorder(account, isNested ? undefined : label)
    this.coverage = new ResponseCoverage(hasResponseHeaders)
  }

  get limits(): Limits | undefined {
    return this.#limits
  }

  /** Whether a request is being decided, queued or waiting. */
  get isHolding(): boolean {
    return this.#pending.size > 0
  }

  /** Resolves when `request` may begin, with its cost reserved, or with the reason why it may not. */
  async acquire(request: AdmissionRequest, options: AcquireOptions = {}): Promise<Admission | Refusal> {
    const holder = new LeaseHolder(this.#account)
    const attempt = { request, holder, hasRefreshed: false, hasWaited: false }
    this.#leaseIds.add(holder.id)
    let outcome: Refusal | { probe?: ProbeReason } | undefined
    try {
      outcome = await this.#run(attempt, options)
      if ('message' in outcome) return outcome
      this.#hasAdmitted = true
      return this.#createAdmission(request, holder, outcome.probe)
    } finally {
      if (!outcome || 'message' in outcome) this.#release(holder)
    }
  }

  /** Like `acquire`, but reserves nothing and does not queue. For a point that precedes the real admission. */
  async waitForRoom(request: AdmissionRequest, options: AcquireOptions = {}): Promise<Refusal | undefined> {
    const outcome = await this.#run({ request, hasRefreshed: false, hasWaited: false }, options)
    return 'message' in outcome ? outcome : undefined
  }

  /** Returns why `request` would be refused now, with no I/O. */
  findRefusal(request: AdmissionRequest, cost?: ModelCost): Refusal | undefined {
    return this.#toRefusal(this.#decide(this.#account.record, { request, cost, hasRefreshed: true, hasWaited: true }))
  }

  /** Whether one more reading could plausibly refuse `request`. */
  isNearLimit(request: AdmissionRequest): boolean {
    const { record, ownObservations, clock } = this.#account
    const view = createRunView(record, ownObservations, clock.now())
    return this.#limits !== undefined && !request.otherPayer && isNearLimit(view, this.#limits, request.model)
  }

  wouldWait({ violations }: Refusal): boolean {
    return violations.length > 0 && endsWithin(violations, this.#account.clock.now(), this.#getMaxWaitMs())
  }

  /** Records usage that belongs to no admission: a refresh, or a response to `request`. */
  report(report: Report, timing: Timing, request: AdmissionRequest & { countsFailure?: boolean } = {}): void {
    if (request.otherPayer && !report.refresh) return
    if (!report.refresh) this.coverage.record(report, request.model)
    this.#account.recordReport(report, timing, request)
  }

  getState(): BudgetState | undefined {
    if (!this.#limits) return undefined
    const { request, cost, violations } = this.#last
    const refusal = this.findRefusal(request, cost)
    const current = refusal?.violations.length ? refusal.violations : violations
    if (this.#waits.isWaiting && current) return { ...toSpentState(current), state: 'waiting' }
    if (refusal) return refusal.state
    const { record, ownObservations, clock } = this.#account
    const isKnown =
      !request.otherPayer &&
      isUsageKnown(createRunView(record, ownObservations, clock.now()), this.#limits, request.model)
    return { state: isKnown ? 'ok' : 'unknown' }
  }

  /** Returns what the run is waiting for, if it is waiting. */
  getWaitViolations(): readonly Violation[] | undefined {
    return this.#waits.isWaiting ? this.#last.violations : undefined
  }

  setLimits(limits: Limits): void {
    this.#limits = limits
    this.#notify()
  }

  /** Refuses every request from now on, if there is a budget. */
  fail(reason: string): Refusal {
    this.#failureReason ??= reason
    this.#notify()
    return createUnknownRefusal(this.#failureReason)
  }

  /** Ends every current wait and queue position with a refusal. */
  abortWaits(): void {
    for (const pending of this.#pending) pending.abort('caller')
  }

  #notify(): void {
    this.#account.changes.emit('change')
  }

  #getMaxWaitMs(): number {
    return this.#limits?.whenSpent === 'wait'
      ? this.#waits.getRemainingMs(this.#limits.maxWaitMs)
      : Number.NEGATIVE_INFINITY
  }

  #toRefusal(decision: Decision): Refusal | undefined {
    if (decision.type === 'refuse') return createSpentRefusal(decision.violations)
    return decision.type === 'unknown' ? createUnknownRefusal(decision.reason) : undefined
  }

  #decide(record: AccountRecord, { request, cost, holder, hasRefreshed, hasWaited }: Attempt): Decision {
    const limits = this.#limits
    if (!limits) return { type: 'admit' }
    if (this.#failureReason) return { type: 'unknown', reason: this.#failureReason }
    if (request.otherPayer) {
      const reason = `${request.otherPayer} pays for this run, so it has no plan usage, and whenUnknown is not 'run'`
      return limits.whenUnknown === 'run' ? { type: 'admit' } : { type: 'unknown', reason }
    }
    const { storeFailure, ownObservations, clock } = this.#account
    const hasStoreFailed = storeFailure && (!this.#hasAdmitted || clock.now() - storeFailure.sinceMs >= STORE_GRACE_MS)
    const { missingUsageReason } = this.coverage
    const run = {
      limits,
      ownObservations,
      runUsage: this.costs.runUsage,
      leaseIds: { run: this.#leaseIds, request: holder?.id },
      unknownReason: hasStoreFailed ? `the account's store fails (${storeFailure.reason})` : missingUsageReason,
      lacksUsage: missingUsageReason !== undefined,
      canRefresh: this.#refresh !== undefined && !hasRefreshed,
      canProbeStaleReading: !hasWaited,
      willReportWindow: (kind: string) => this.coverage.willReportWindow(kind, request.model),
    }
    return decideAdmission(record, run, { ...request, cost }, clock.now())
  }

  /** The prediction changes while a request is held: others calibrate it, and its cache expires. */
  #updateCost(attempt: Attempt): Attempt {
    if (attempt.holder) attempt.cost = this.costs.estimate(attempt.request).cost
    return attempt
  }

  /** Decides on the latest stored record. An admission takes its reservation, and a queued request its ticket. */
  async #decideAndReserve(attempt: Attempt): Promise<Decision> {
    const { holder, cost, request } = this.#updateCost(attempt)
    if (!holder || request.otherPayer || this.#isNested) {
      await this.#account.sync()
      return this.#decide(this.#account.record, attempt)
    }
    let decision: Decision | undefined
    let lease: Pick<Lease, 'type' | 'cost'> | undefined
    const reserve = (record: AccountRecord): AccountRecord => {
      decision = this.#decide(record, attempt)
      const isAdmitted = decision.type === 'admit'
      const probe = decision.type === 'admit' ? decision.probe : undefined
      const type = getLeaseType(decision)
      // A request that already has a ticket renews it on a timer.
      lease = type && type !== holder.type ? { type, cost } : undefined
      if (!lease) return record
      const ledger =
        isAdmitted && cost ? clearRefusals(record.ledger ?? EMPTY_LEDGER, cost, attempt.hasWaited) : record.ledger
      return holder.put({ ...record, ledger, ...(probe === 'stale' && { probedAt: this.#account.clock.now() }) }, lease)
    }
    // A request without a budget must not wait for the store.
    const isCommitted = this.#limits !== undefined && (await this.#account.transact(reserve))
    if (!isCommitted || !decision) {
      reserve(this.#account.record)
      const localLease = lease
      if (localLease) this.#account.update((record) => holder.put(record, localLease))
    }
    if (lease) holder.hold(lease)
    return decision as Decision
  }

  async #run(attempt: Attempt, { signal, canWait = true }: AcquireOptions): Promise<Refusal | { probe?: ProbeReason }> {
    const pending = new AbortController()
    const abort = (): void => pending.abort()
    signal?.addEventListener('abort', abort)
    if (signal?.aborted) abort()
    this.#pending.add(pending)
    try {
      for (;;) {
        const decision = await this.#decideAndReserve(attempt)
        if (logDebug.enabled) logDebug('%s', describeDecision(decision, attempt, this.#account))
        this.#last = {
          ...this.#last,
          request: attempt.request,
          cost: decision.type === 'refuse' ? attempt.cost : undefined,
        }
        if (decision.type === 'admit') return decision
        if (decision.type === 'queue' && (!attempt.holder || this.#isNested)) return {}
        let refusal = this.#toRefusal(decision)
        if (decision.type === 'refresh') {
          attempt.hasRefreshed = true
          await this.#refresh?.(decision.maxAgeMs)
        } else if (decision.type === 'queue') await this.#waitInQueue(attempt, pending.signal)
        else if (refusal) {
          attempt.holder?.release()
          this.#recordRefusal(refusal)
          if (!canWait || !this.wouldWait(refusal)) return refusal
          refusal = await this.#wait(attempt, refusal, pending.signal)
        }
        if (pending.signal.aborted) {
          refusal ??= createUnknownRefusal('the request was cancelled while it was queued')
          return { ...refusal, isWaitAborted: pending.signal.reason === 'caller' }
        }
        if (refusal) return refusal
      }
    } finally {
      this.#pending.delete(pending)
      signal?.removeEventListener('abort', abort)
      this.#notify()
    }
  }

  async #waitInQueue(attempt: Attempt, signal: AbortSignal): Promise<void> {
    for (;;) {
      const decision = this.#decide(this.#account.record, this.#updateCost(attempt))
      if (decision.type !== 'queue' || signal.aborted) return
      await waitForChange(this.#account, decision.untilMs - this.#account.clock.now(), signal)
    }
  }

  /** Returns undefined once the request should be decided again. */
  async #wait(attempt: Attempt, refusal: Refusal, signal: AbortSignal): Promise<Refusal | undefined> {
    const evaluate = (): Violation[] => {
      const violations = [...(this.findRefusal(attempt.request, this.#updateCost(attempt).cost)?.violations ?? [])]
      if (violations.length > 0) this.#last = { request: attempt.request, cost: attempt.cost, violations }
      return violations
    }
    this.#notify()
    this.#last = { ...this.#last, violations: refusal.violations }
    this.#waits.begin()
    this.#notify()
    try {
      const violations = await waitWhileSpent(this.#account, evaluate, () => this.#getMaxWaitMs(), signal)
      if (violations.length > 0) return createSpentRefusal(violations)
      return signal.aborted ? refusal : undefined
    } finally {
      this.#waits.end()
      Object.assign(attempt, { hasRefreshed: false, hasWaited: true })
      this.#notify()
    }
  }

  #recordRefusal({ violations }: Refusal): void {
    const [limits, isFirstRequest] = [this.#limits, !this.#hasAdmitted]
    const ledger = this.#account.record.ledger ?? EMPTY_LEDGER
    if (!limits || recordRefusals(ledger, violations, limits, isFirstRequest) === ledger) return
    this.#account.update((record) => ({
      ...record,
      ledger: recordRefusals(record.ledger ?? EMPTY_LEDGER, violations, limits, isFirstRequest),
    }))
  }

  #release(holder: LeaseHolder): void {
    this.#leaseIds.delete(holder.id)
    holder.release()
  }

  #createAdmission(request: AdmissionRequest, holder: LeaseHolder, probe?: ProbeReason): Admission {
    const estimate = this.costs.estimate(request)
    return {
      type: 'admitted',
      request,
      isProbe: probe !== undefined,
      report: (report, timing, model = request.model) =>
        this.report(report, timing, { ...request, model, countsFailure: probe === 'recovery' }),
      settle: ({ costUsd, model = request.model, sizeBytes } = {}) => {
        if (!this.#leaseIds.delete(holder.id) || request.otherPayer) return
        this.costs.settle(
          sizeBytes === undefined ? estimate : this.costs.estimate({ model, sizeBytes }),
          costUsd,
          holder,
        )
      },
      release: () => this.#release(holder),
    }
  }
}
