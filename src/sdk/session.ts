import type { UsageChange } from '../usage/plan-types.js'
import { toTwoDecimalPercent } from '../usage/reading.js'
import type { Report, Timing } from '../usage/report.js'
import { haveWindowsMoved, toSessionUsage } from '../usage/state.js'
import { UsageTracker } from '../usage/tracker.js'
import { SYSTEM_CLOCK } from './clock.js'
import { Conversation } from './conversation.js'
import { parseEvent, type SdkEvent } from './events.js'
import type { Fields } from './fields.js'
import { Listeners } from './listeners.js'
import type { SessionUsageSource } from './public-types.js'
import type { Failure, Link, MessageHandler } from './query.js'
import { type RefreshLock, UsageRefresher } from './refresher.js'
import type { Settings } from './settings.js'
import { addBuckets, Snapshots } from './shapes.js'
import type { Observer, Source } from './sources/source.js'
import { emitWarning } from './warn.js'

/** The session's consumer. The optional members let it subscribe to the session. */
export type SessionLink = Pick<Link, 'query'> & {
  /** `event` is absent for a message that the session added. */
  emit(message: unknown, event?: SdkEvent): void
  onChange?(change: UsageChange): void
  onReport?(report: Report, timing: Timing): void
  onError?(error: unknown): void
  refreshLock?: RefreshLock
}

const MODEL_WINDOWS_INTERVAL_MS = 300_000

/** Tracks one query's usage. It receives the SDK's messages and emits them again, with the added ones. */
export class Session implements MessageHandler {
  readonly usage: SessionUsageSource
  readonly tracker: UsageTracker
  readonly refresher: UsageRefresher
  readonly #link: SessionLink
  readonly #settings: Settings
  readonly #source: Source
  readonly #snapshots: Snapshots
  readonly #listeners = new Listeners<UsageChange>(SYSTEM_CLOCK, () => this.tracker.getWindows())
  readonly #conversation = new Conversation((usage) => this.tracker.recordConversation(usage))
  #refreshedAtMs = Number.NEGATIVE_INFINITY
  #hasTurnHadResponse = false
  #hasWarned = false

  constructor(link: SessionLink, settings: Settings, observer: Observer) {
    this.#link = link
    this.#settings = settings
    this.#snapshots = new Snapshots(link.emit, settings.snapshots)
    this.refresher = new UsageRefresher(link.query, () => this.#beginRefresh(), link.refreshLock)
    const onChange = link.onChange ?? ((change) => this.#listeners.emitChange(change))
    this.tracker = new UsageTracker(SYSTEM_CLOCK, {
      onChange: ({ state, previous, ...rest }) =>
        onChange({ ...toSessionUsage(state), previous: previous && toSessionUsage(previous), ...rest }),
      onWindowExpired: (remaining) => this.#snapshots.send(remaining, this.#conversation.sessionId),
    })
    this.#source = observer.createSource({
      tracker: this.tracker,
      record: (report, timing) => this.#recordResponse(report, timing),
      getSessionId: () => this.#conversation.sessionId,
      sendSnapshot: () => this.#sendSnapshot(),
      sendEvent: (event) => settings.isOff || link.emit(this.#addBuckets(event)),
    })
    this.usage = {
      current: () => toSessionUsage(this.tracker.getState()),
      onChange: (listener) => this.#listeners.onChange(listener),
      onThreshold: (percent, listener) => this.#listeners.onThreshold(percent, listener),
      refresh: () => this.refresher.refresh(),
    }
  }

  receive(message: unknown): void {
    const event = parseEvent(message)
    if (event.type === 'stream_event') {
      this.#link.emit(message, event)
      return
    }
    const isHidden = event.type === 'agent_sdk_rate_limits_headers' || this.#snapshots.isDuplicate(event)
    let outputMessage = message
    this.#catchErrors(() => {
      this.#handleBeforeEmit(event)
      if (event.type === 'rate_limit_event') outputMessage = this.#addBuckets(event.message)
    })
    if (!isHidden) this.#link.emit(outputMessage, event)
    this.#catchErrors(() => this.#handleAfterEmit(event))
  }

  /** Stops timers and refreshes. Messages that are still arriving are handled. */
  close(): void {
    this.refresher.close()
    this.tracker.stop()
  }

  /** Delivers what is pending from an unfinished turn or refresh. */
  async finish(failure: Failure): Promise<Failure> {
    this.close()
    await this.refresher.drain()
    if (this.tracker.isInTurn) this.#catchErrors(() => this.#endTurn())
    this.#listeners.clear()
    return failure
  }

  /** An error in `work` loses usage data, and never ends the conversation. */
  #catchErrors(work: () => void): void {
    try {
      work()
    } catch (error) {
      if (!this.#hasWarned) emitWarning('Rate limit usage may be missing: a message could not be read.', error)
      this.#hasWarned = true
      this.#link.onError?.(error)
    }
  }

  #addBuckets(event: Fields): Fields {
    return this.#settings.isOff ? event : addBuckets(event, this.tracker.getWindows())
  }

  #handleBeforeEmit(event: SdkEvent): void {
    if (event.type === 'init') this.tracker.beginTurn()
    if (event.type === 'response') this.#hasTurnHadResponse = this.refresher.hasNewResponse = true
    this.#source.handleBeforeEmit(event)
    this.#conversation.handleEvent(event)
    if (event.type !== 'result') return
    // Usage can arrive at the end of a response, so an interrupted one does not show that there is none.
    if (this.#hasTurnHadResponse && event.message.terminal_reason !== 'aborted_streaming') {
      this.tracker.setUnknownReason('no-limit-headers')
    }
    this.#endTurn()
  }

  #handleAfterEmit(event: SdkEvent): void {
    this.#source.handleAfterEmit(event)
    if (event.type === 'init') this.#snapshots.sendDeferred(this.tracker.getWindows(), this.#conversation.sessionId)
    const isWorking = event.type === 'init' || (event.type === 'user' && this.tracker.isInTurn)
    if (!isWorking || !this.#settings.modelWindows || Date.now() - this.#refreshedAtMs < MODEL_WINDOWS_INTERVAL_MS)
      return
    this.#refreshedAtMs = Date.now()
    void this.refresher.refresh(MODEL_WINDOWS_INTERVAL_MS)
  }

  #endTurn(): void {
    this.#hasTurnHadResponse = false
    this.#source.endTurn()
    this.tracker.endTurn()
  }

  #sendSnapshot(): void {
    this.#snapshots.send(this.tracker.getWindows(), this.#conversation.sessionId)
  }

  #recordResponse(report: Report, timing: Timing): void {
    // Shown only if this response has no window, and once its block, if any, has ended.
    if (report.status) this.tracker.setUnknownReason('no-limit-headers')
    this.tracker.recordResponse(report, timing)
    this.#listeners.checkThresholds()
    this.#link.onReport?.(report, timing)
  }

  #beginRefresh(): (report: Report) => void {
    const record = this.tracker.beginRefresh()
    const startedAtMs = Date.now()
    this.#refreshedAtMs = startedAtMs
    return (report) => {
      const timing = { startedAtMs, arrivedAtMs: Date.now() }
      const before = this.tracker.getWindows()
      record(report, timing)
      this.#listeners.checkThresholds()
      this.#link.onReport?.(report, timing)
      if (haveWindowsMoved(before, this.tracker.getWindows(), toTwoDecimalPercent)) this.#sendSnapshot()
    }
  }
}
