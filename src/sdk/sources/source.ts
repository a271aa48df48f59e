import type { Report, Timing } from '../../usage/report.js'
import type { UsageTracker } from '../../usage/tracker.js'
import type { SdkEvent } from '../events.js'
import type { Fields } from '../fields.js'
import type { Start, StartParameters } from '../options.js'

/** Extracts usage from a session's messages: from the CLI's events, or from lines with response headers. */
export type Source = {
  handleBeforeEmit(event: SdkEvent): void
  handleAfterEmit(event: SdkEvent): void
  /** Sends what is pending for the turn's responses. */
  endTurn(): void
}

/** What a source needs from its session. */
export type SourceHost = {
  tracker: Pick<UsageTracker, 'getWindows' | 'setUnknownReason'>
  record(report: Report, timing: Timing): void
  getSessionId(): string | undefined
  sendSnapshot(): void
  sendEvent(event: Fields): void
}

/** One way to observe usage: how to start the CLI, and the source that then reads its output. */
export type Observer = {
  launch<Result>(parameters: StartParameters, start: Start<Result>): Result
  createSource(host: SourceHost): Source
}
