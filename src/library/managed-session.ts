import { AccountClient } from '../account/client.js'
import { createId } from '../account/lease.js'
import { createRefreshLock } from '../account/refresh-lock.js'
import type { SdkHooksAdapter } from '../adapters/sdk-hooks/adapter.js'
import type { CliActivity } from '../adapters/sdk-hooks/cli-activity.js'
import { RequestScopeTracker } from '../adapters/sdk-hooks/request-scope.js'
import { ResponseTracker } from '../adapters/sdk-hooks/response-tracker.js'
import type { RunParts } from '../adapters/sdk-hooks/run.js'
import { getErrorMessage } from '../base/errors.js'
import type { Admission } from '../budget/admission.js'
import { AdmissionController } from '../budget/admission-controller.js'
import { RunRecorder } from '../budget/run-recorder.js'
import { createObservingAccount } from '../budget/usage-account.js'
import type { Budget, BudgetState } from '../limits/budget-types.js'
import type { SdkEvent } from '../sdk/events.js'
import { type Fields, toRecord } from '../sdk/fields.js'
import type { Failure, Link, MessageHandler } from '../sdk/query.js'
import { Session } from '../sdk/session.js'
import type { Settings } from '../sdk/settings.js'
import type { HeaderLine } from '../sdk/sources/header-line.js'
import { emitWarning } from '../sdk/warn.js'
import type { Report, Timing } from '../usage/report.js'
import { InterceptorLoader } from './interceptor-loader.js'
import type { SessionUsageSource } from './public-types.js'
import type { QueryOptions } from './query-options.js'
import type { PluginSharing } from './session-plugins.js'
import type { SdkTraits } from './stock-sdk.js'
import { UsagePublisher } from './usage-publisher.js'

export type ManagedSessionOptions = QueryOptions & {
  settings: Settings
  traits: SdkTraits
  loadsInterceptor: boolean
  label: string
  sharing: PluginSharing
  activity: CliActivity
  /** Present if the query has a budget. */
  createHooksAdapter?(query: Fields, parts: RunParts): SdkHooksAdapter
  onFinish?(): void
}

/** Composes one query's session with its account, admission controller and adapters. */
export class ManagedSession implements MessageHandler {
  readonly usage: SessionUsageSource
  readonly controller: AdmissionController
  readonly hooks: SdkHooksAdapter | undefined
  readonly interceptor: InterceptorLoader | undefined
  readonly #link: Link
  readonly #options: ManagedSessionOptions
  readonly #client: AccountClient
  readonly #session: Session
  readonly #publisher: UsagePublisher
  readonly #scope = new RequestScopeTracker()
  readonly #tracker: ResponseTracker
  readonly #recorder: RunRecorder | undefined
  readonly #closed = new AbortController()
  /** `forwarding`: the session is reading a response that the controller already has. */
  #source: 'messages' | 'interceptor' | 'forwarding' = 'messages'

  constructor(link: Link, options: ManagedSessionOptions) {
    const { query } = link
    const { account, budget, label, settings, traits, loadsInterceptor, sharing, activity } = options
    this.#link = link
    this.#options = options
    this.#client = new AccountClient(account)
    const refresh = (maxAgeMs: number): Promise<unknown> => this.#session.refresher.refresh(maxAgeMs)
    const hasResponseHeaders = traits.hasPreload || loadsInterceptor
    // Under `run` on the same account, the command is the run.
    this.#recorder =
      account && !sharing.isObserver
        ? new RunRecorder(account, createId(), label, () => this.controller.costs.getRunUsage())
        : undefined
    this.controller = new AdmissionController(
      sharing.isObserver ? createObservingAccount(this.#client) : this.#client,
      {
        budget,
        label,
        refresh,
        hasResponseHeaders,
        onEvent: (event) => this.#recorder?.record(event),
      },
    )
    this.#tracker = new ResponseTracker(this.controller, activity, () => this.#scope.scope)
    this.#publisher = new UsagePublisher(() => this.#session, this.#client, this.controller)
    this.interceptor = loadsInterceptor ? this.#loadInterceptor(query) : undefined

    const identified = account || budget ? this.#identify(query) : undefined
    const lock = createRefreshLock(this.#client, this.#closed.signal)
    this.#session = new Session(
      {
        query,
        emit: (message, event) => this.#emit(message, event),
        onChange: (change) => this.#publisher.publishSessionChange(change),
        onReport: (report, timing) => this.#handleReport(report, timing),
        onError: (error) => this.controller.fail(`a message could not be read (${getErrorMessage(error)})`),
        refreshLock: async (attempt, maxAgeMs) => {
          await identified
          return lock(attempt, maxAgeMs)
        },
      },
      settings,
      traits.observer,
    )
    this.hooks = options.createHooksAdapter?.(query, {
      controller: this.controller,
      activity,
      scope: this.#scope,
      tracker: this.#tracker,
      ready: Promise.all([identified, this.interceptor?.ready]),
      isIntercepted: () => this.#source !== 'messages',
    })
    if (budget) this.#client.changes.on('change', this.#handleUsageChange)
    this.usage = {
      ...this.#session.usage,
      current: () => this.#publisher.getUsage(),
      onChange: (listener) => this.#publisher.listeners.onChange(listener),
      setBudget: (budget) => this.#setBudget(budget),
    }
  }

  receive(message: unknown): void {
    this.#session.receive(message)
  }

  async close(): Promise<void> {
    this.hooks?.halt()
    this.#session.close()
    this.#closed.abort()
    this.#tracker.endAll()
    await this.#client.sync()
  }

  async finish(failure: Failure): Promise<Failure> {
    const outputFailure = this.hooks ? this.hooks.finish(failure) : failure
    this.#options.onFinish?.()
    this.#closed.abort()
    await this.#session.finish(failure)
    this.#client.changes.off('change', this.#handleUsageChange)
    this.#tracker.endAll()
    this.interceptor?.close()
    await Promise.all([this.#recorder?.end(), this.#client.sync()])
    await this.#client.close()
    this.#publisher.listeners.clear()
    return outputFailure
  }

  #loadInterceptor(query: Fields): InterceptorLoader | undefined {
    if (typeof query.reloadPlugins !== 'function') return undefined
    try {
      return new InterceptorLoader(
        query,
        { controller: this.controller, client: this.#client },
        !this.#options.sharing.isShared,
        {
          onRequest: () => this.#takeOverFromMessages(),
          onResponse: (line) => this.#forwardResponse(line),
          onRefusal: (refusal) => this.hooks?.handleInterceptorRefusal(refusal),
        },
      )
    } catch (error) {
      emitWarning('The request interceptor could not be set up, so usage comes from the messages alone.', error)
      return undefined
    }
  }

  /** The hooks reserved the first request without knowing its size. It is reserved again, unless it is the probe. */
  #takeOverFromMessages(): Admission | undefined {
    if (this.#source !== 'messages') return undefined
    this.#source = 'interceptor'
    const admissions = this.#tracker.takeAdmissions()
    const probe = admissions.find(({ isProbe }) => isProbe)
    for (const admission of admissions) if (admission !== probe) admission.release()
    return probe
  }

  #forwardResponse(line: HeaderLine): void {
    this.#source = 'forwarding'
    this.#session.receive(line)
    this.#source = 'interceptor'
  }

  async #identify(query: Fields): Promise<void> {
    if (typeof query.initializationResult !== 'function') return
    // A CLI that fails to start reports that through the iterator.
    const initialization = toRecord(await query.initializationResult().catch(() => undefined))
    this.#scope.readInitialization(initialization)
    if (!this.#scope.scope.otherPayer) this.#client.identifyLogin(initialization.account)
  }

  #handleReport(report: Report, timing: Timing): void {
    if (this.#source === 'forwarding') return
    if (report.refresh || this.#source === 'interceptor') this.controller.report(report, timing)
    else this.#tracker.handleReport(report, timing)
  }

  #emit(message: unknown, event?: SdkEvent): void {
    if (!event || event.type === 'stream_event') {
      this.#link.emit(message)
      return
    }
    let output = message as Fields | undefined
    try {
      this.#scope.handleEvent(event)
      if (this.#source === 'messages') this.#tracker.handleEvent(event)
      this.#options.activity.handleEvent(event)
      if (output && this.interceptor) output = this.interceptor.filterMessage(event, output)
      if (output && this.hooks) output = this.hooks.filterMessage(event, output)
      if (output) this.#recordRun(event, output)
    } catch (error) {
      this.controller.fail(`a message could not be read (${getErrorMessage(error)})`)
    }
    if (output !== undefined) this.#link.emit(output)
  }

  /** A query without a budget has no hooks, so its messages show what it did. A result shows whether a refusal counted. */
  #recordRun({ type, message, body }: SdkEvent, output: Fields): void {
    if (type === 'init') this.#recorder?.record({ type: 'turn', sessionId: String(message.session_id) })
    if (type === 'response' && !this.hooks) this.#recorder?.record({ type: 'admitted', model: String(body.model) })
    if (type !== 'result') return
    const state = output.budget_stop as BudgetState | undefined
    this.#recorder?.record(state ? { type: 'stopped', state, message: '' } : { type: 'completed' })
  }

  /** Deferred, because the change can come from the middle of an update. */
  readonly #handleUsageChange = (cause: unknown): void => {
    queueMicrotask(() => {
      this.hooks?.handleUsageChange()
      this.#publisher.publishBudgetChange(cause === 'reset' || cause === 'refresh' ? cause : undefined)
    })
  }

  #setBudget(budget: Budget): void {
    if (!this.hooks) throw new TypeError('setBudget needs a query that was started with rateLimits.budget.')
    this.controller.budget?.set(budget)
    this.hooks.handleBudgetChange()
    this.#publisher.publishBudgetChange()
  }
}
