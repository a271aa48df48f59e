import { createId, LeaseHolder } from '../account/lease.js'
import type { AccountRecord } from '../account/record.js'
import { createLocalTally, createSharedTally, type TallyStore } from '../account/run-tally.js'
import { endsWithin } from '../account/wait.js'
import { UNLABELLED } from '../estimate/attribution.js'
import type { Budget, BudgetState } from '../limits/budget-types.js'
import { isUsageKnown } from '../limits/evaluate.js'
import type { Limits } from '../limits/parse-budget.js'
import { isNearLimit } from '../limits/percent-limits.js'
import {
  describeCauses,
  describeViolations,
  getResumeTimeMs,
  type TimeFormatter,
  toSpentState,
  type Violation,
} from '../limits/violations.js'
import { toIsoTime } from '../usage/reading.js'
import type { Report, Timing } from '../usage/report.js'
import {
  type Admission,
  type AdmissionRequest,
  createUnknownRefusal,
  type Refusal,
  type RunEvent,
} from './admission.js'
import { CostRecorder, type SentRequest } from './cost-recorder.js'
import { type Decision, decideAdmission } from './decision.js'
import { EffectiveBudget } from './effective-budget.js'
import { PendingRequest, type RequestHost } from './pending-request.js'
import type { ProbeReason } from './probe.js'
import { hasUsage, ResponseCoverage } from './response-coverage.js'
import { createRunView, type UsageAccount } from './usage-account.js'
import { WaitAllowance } from './wait-allowance.js'
import { WrapUp } from './wrap-up.js'

export type ControllerOptions = {
  /** Without a budget every request is admitted, and its cost is still recorded. */
  budget?: Budget
  /** For the fields that neither `budget` nor the saved budget has. */
  defaults?: Budget
  label?: string
  /** Set if the controllers of several sessions are one run. */
  sharedRunId?: string
  /** Refreshes the account unless a refresh is newer than `maxAgeMs`. Absent if the host cannot refresh. */
  refresh?(maxAgeMs: number): Promise<unknown>
  /** Whether responses are expected to report per-model windows. */
  hasResponseHeaders?: boolean
  /** For messages. Default: ISO 8601. */
  formatTime?: TimeFormatter
  onEvent?(event: RunEvent): void
}

/** `signal` ends a wait. With `canWait: false` a spent budget refuses at once, but the request can still queue. */
export type AcquireOptions = { signal?: AbortSignal; canWait?: boolean }

const STORE_GRACE_MS = 30_000
const WRAP_UP_WORK = 'a few more requests'

/** Decides whether each request of one run may begin, holds it while it may not, and is told how it ended. */
export class AdmissionController {
  readonly budget: EffectiveBudget | undefined
  readonly costs: CostRecorder
  readonly #account: UsageAccount
  readonly #options: ControllerOptions
  readonly #runId: string
  readonly #tally: TallyStore
  readonly #coverage: ResponseCoverage
  readonly #waits: WaitAllowance
  readonly #wrapUp: WrapUp
  readonly #host: RequestHost
  readonly #pending = new Set<PendingRequest>()
  /** Why every later request is refused. */
  #failureReason: string | undefined
  /** The request that `getState` describes. */
  #lastRequest: AdmissionRequest = {}
  #hasAdmitted = false

  constructor(account: UsageAccount, options: ControllerOptions) {
    const { budget, defaults, label = UNLABELLED, sharedRunId, refresh, hasResponseHeaders = false } = options
    const [runId, tally] = [
      sharedRunId ?? createId(),
      sharedRunId ? createSharedTally(sharedRunId) : createLocalTally(),
    ]
    this.#account = account
    this.#options = options
    this.#runId = runId
    this.#tally = tally
    this.budget = budget && new EffectiveBudget(account, budget, defaults)
    this.costs = new CostRecorder(account, tally, label)
    this.#coverage = new ResponseCoverage(account, hasResponseHeaders)
    this.#waits = new WaitAllowance(account, tally)
    this.#wrapUp = new WrapUp({ account, tally, runId, getRecentCosts: () => this.costs.recentCosts })
    this.#host = {
      account,
      runId,
      refresh,
      hasBudget: budget !== undefined,
      waits: this.#waits,
      predict: (request) => this.costs.predict(request),
      decide: (...parameters) => this.#decide(...parameters),
      getMaxWaitMs: () => this.#getMaxWaitMs(),
      getRevision: () => this.#failureReason ?? this.limits,
      onPause: (violations) => this.#emit({ type: 'paused', ...this.#describePause(violations) }),
      onResume: () => this.#emit({ type: 'resumed' }),
    }
  }

  get limits(): Limits | undefined {
    return this.budget?.limits
  }

  /** Whether a request is being decided, queued or waiting. */
  get isHolding(): boolean {
    return this.#pending.size > 0
  }

  /** Whether the run has been told to finish, so that no subagent may start. */
  get isWrappingUp(): boolean {
    return this.#wrapUp.isFinishing
  }

  /** Resolves when `request` may begin, with its cost reserved, or with the reason why it may not. */
  async acquire(request: AdmissionRequest, options: AcquireOptions = {}): Promise<Admission | Refusal> {
    const holder = new LeaseHolder(this.#account)
    const outcome = await this.#hold(request, holder, options)
    if (outcome.type === 'refused') return outcome
    this.#hasAdmitted = true
    this.#wrapUp.recordAdmission()
    this.#emit({ type: 'admitted', model: request.model })
    const sent = { request, holder, prediction: this.costs.predict(request), startedAtMs: this.#account.clock.now() }
    return this.#createAdmission(sent, outcome.probe)
  }

  /** Like `acquire`, but reserves nothing and does not queue. For a point that precedes the real admission. */
  async waitForRoom(request: AdmissionRequest, options: AcquireOptions = {}): Promise<Refusal | undefined> {
    const outcome = await this.#hold(request, undefined, options)
    return outcome.type === 'refused' ? outcome : undefined
  }

  /** Returns why `request` would be refused now, with no I/O. The default is one like the last. */
  findRefusal(request = this.#lastRequest): Refusal | undefined {
    const decision = this.#decide(this.#account.record, request, { canRefresh: false })
    return decision.type === 'refuse' || decision.type === 'unknown' ? this.#toRefusal(decision) : undefined
  }

  /** Whether one more reading could plausibly refuse `request`. */
  isNearLimit(request: AdmissionRequest): boolean {
    const { limits } = this
    if (!limits || this.#coverage.get(request) === 'foreign') return false
    return isNearLimit(createRunView(this.#account), limits, request.model)
  }

  wouldWait({ violations }: Pick<Refusal, 'violations'>): boolean {
    return violations.length > 0 && endsWithin(violations, this.#account.clock.now(), this.#getMaxWaitMs())
  }

  /** Records usage that belongs to no admission: a refresh, or a response to `request`. */
  report(
    report: Report,
    timing: Timing,
    request: AdmissionRequest & { countsFailure?: boolean; leaseId?: string } = {},
  ): void {
    if (!report.refresh) this.#coverage.record(report, request)
    if (report.refresh || !request.otherPayer || hasUsage(report)) this.#account.recordReport(report, timing, request)
  }

  /** Whether the plan pays for `request`, as far as is known. */
  isPlanRequest(request: AdmissionRequest): boolean {
    return ['plan', 'lapsed'].includes(this.#coverage.get(request))
  }

  getState(): BudgetState | undefined {
    const [{ limits }, request] = [this, this.#lastRequest]
    if (!limits) return undefined
    const state = this.getPause()?.state ?? this.findRefusal(request)?.state
    if (state) return state
    const view = createRunView(this.#account)
    const coverage = this.#coverage.get(request)
    const hasSource = coverage === 'plan' || (coverage === 'lapsed' && view.snapshot.windows.length > 0)
    return { state: hasSource && isUsageKnown(view, limits, request.model) ? 'ok' : 'unknown' }
  }

  /** Returns what the run is waiting for, if it is waiting. */
  getPause(): { state: BudgetState; message: string } | undefined {
    const violations = [...this.#pending].flatMap((pending) => pending.waitViolations)
    return violations.length > 0 ? this.#describePause(violations) : undefined
  }

  /** Call when a prompt starts a turn of the main thread. Returns a note to add for the model, if there is one. */
  beginTurn(sessionId: string): string | undefined {
    this.#emit({ type: 'turn', sessionId })
    return this.limits && this.#wrapUp.beginTurn(sessionId, this.limits)
  }

  /** Call when the main thread's turn has ended. Returns the stop if the turn was wrapped up. */
  endTurn(): Refusal | undefined {
    const violations = this.#wrapUp.endTurn()
    if (!violations) return undefined
    const message = `The run was told to finish early. ${describeViolations(violations, this.#formatTime, WRAP_UP_WORK)}`
    return this.recordStop({ type: 'refused', state: toSpentState(violations), message, violations })
  }

  /** Call after the tools of `agent`. Returns the note that tells it to finish, if that is due. */
  takeWrapUpNote(agent: string | undefined): string | undefined {
    return this.limits && this.#wrapUp.takeNote(agent, this.limits, (violations) => this.wouldWait({ violations }))
  }

  /** Records that the run was stopped by something other than `acquire` or `waitForRoom`. */
  recordStop(refusal: Refusal): Refusal {
    this.#emit({ type: 'stopped', state: refusal.state, message: refusal.message })
    return refusal
  }

  /** Refuses every request from now on, if there is a budget. */
  fail(reason: string): Refusal {
    this.#failureReason ??= reason
    this.#account.changes.emit('change')
    return createUnknownRefusal(this.#failureReason)
  }

  /** Ends every current wait and queue position with a refusal, and releases the room for a wrap-up. */
  abortWaits(): void {
    for (const pending of this.#pending) pending.abort()
    this.#wrapUp.endTurn()
  }

  readonly #formatTime: TimeFormatter = (timeMs) => this.#options.formatTime?.(timeMs) ?? toIsoTime(timeMs / 1000)

  #emit(event: RunEvent): void {
    this.#options.onEvent?.(event)
  }

  #getMaxWaitMs(): number {
    const { limits } = this
    return limits?.whenSpent === 'wait' ? this.#waits.getRemainingMs(limits.maxWaitMs) : Number.NEGATIVE_INFINITY
  }

  #describePause(violations: readonly Violation[]): { state: BudgetState; message: string } {
    const message = `Paused until ${this.#formatTime(getResumeTimeMs(violations))}: ${describeCauses(violations)}.`
    return { state: { ...toSpentState(violations), state: 'waiting' }, message }
  }

  #toRefusal(decision: Decision & { type: 'refuse' | 'unknown' }): Refusal {
    if (decision.type === 'unknown') return createUnknownRefusal(decision.reason)
    const { violations } = decision
    const exceedsMaxWait =
      this.limits?.whenSpent === 'wait' && Number.isFinite(getResumeTimeMs(violations)) && !this.wouldWait(decision)
    const suffix = exceedsMaxWait ? ' Waiting would take longer than maxWaitMs (--max-wait) allows.' : ''
    const message = describeViolations(violations, this.#formatTime) + suffix
    return { type: 'refused', state: toSpentState(violations), message, violations }
  }

  #findStoreFailure(): string | undefined {
    const { storeFailure, savedBudget, clock } = this.#account
    if (!storeFailure) return savedBudget?.state.failureReason
    const isTolerated = this.#hasAdmitted && clock.now() - storeFailure.sinceMs < STORE_GRACE_MS
    return isTolerated ? undefined : `the account's store fails (${storeFailure.reason})`
  }

  /** The one evaluation behind every method of this class. */
  #decide(
    record: AccountRecord,
    request: AdmissionRequest,
    options: { canRefresh: boolean; leaseId?: string },
  ): Decision {
    const { limits } = this
    if (!limits) return { type: 'admit' }
    if (this.#failureReason) return { type: 'unknown', reason: this.#failureReason }
    const violations = this.#wrapUp.listViolations(limits)
    if (violations.length > 0) return { type: 'refuse', violations }
    const run = {
      ...options,
      limits,
      id: this.#runId,
      usage: this.#tally.read(record).usage,
      ownObservations: this.#account.ownObservations,
      storeFailure: this.#findStoreFailure(),
      coverage: this.#coverage.get(request, record),
      isFinishing: this.#wrapUp.isFinishing,
      willReportWindow: (kind: string) => this.#coverage.willReportWindow(kind, request),
    }
    const { cost } = this.costs.predict(request)
    return decideAdmission(record, createRunView(this.#account, record), run, { ...request, cost })
  }

  async #hold(request: AdmissionRequest, holder: LeaseHolder | undefined, options: AcquireOptions) {
    const pending = new PendingRequest(this.#host, request, holder, options)
    this.#pending.add(pending)
    this.#lastRequest = request
    try {
      const { decision, abortedBy } = await pending.resolve()
      if (decision.type === 'admit') return decision
      const refusal = this.#toRefusal(decision)
      if (!abortedBy || decision.type === 'refuse') this.recordStop(refusal)
      return abortedBy ? { ...refusal, isWaitAborted: abortedBy === 'caller' } : refusal
    } finally {
      this.#pending.delete(pending)
      this.#account.changes.emit('change')
    }
  }

  #createAdmission(sent: SentRequest, probe: ProbeReason | undefined): Admission {
    const { request, holder } = sent
    let state: 'sent' | 'reported' | 'released' = 'sent'
    // The next request of the conversation is predicted from this one.
    this.#lastRequest = { ...request, promptTokens: undefined, addedTokens: undefined }
    return {
      type: 'admitted',
      request,
      isProbe: probe !== undefined,
      report: (report, timing, model = request.model) => {
        if (state === 'sent' && hasUsage(report)) state = 'reported'
        this.#coverage.record(report, request)
        this.report(report, timing, { ...request, model, countsFailure: probe === 'recovery', leaseId: holder.id })
      },
      completeReport: () => {
        if (state === 'sent') this.#coverage.recordAbsence(request)
      },
      settle: (settlement) => {
        if (state !== 'released' && this.isPlanRequest(request)) this.costs.settle(sent, settlement)
        else holder.release()
      },
      release: () => {
        if (!sent.cost) state = 'released'
        holder.release()
      },
    }
  }
}
