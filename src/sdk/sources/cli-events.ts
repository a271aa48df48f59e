import type { SdkEvent } from '../events.js'
import { type Fields, toRecord } from '../fields.js'
import { parseLimitInfo } from './limit-info.js'
import { PendingResponses } from './pending-responses.js'
import type { Observer, Source, SourceHost } from './source.js'

/** Starts the CLI unchanged, and reads its events. */
export const CLI_EVENTS: Observer = {
  launch: (parameters, start) => start(parameters),
  createSource: (host) => new CliEventSource(host),
}

export class CliEventSource implements Source {
  readonly #host: SourceHost
  readonly #pending: PendingResponses
  readonly #startedAtMs = Date.now()
  #isRejectionReported = false

  constructor(host: SourceHost) {
    this.#host = host
    this.#pending = new PendingResponses(this.#startedAtMs, () => host.sendSnapshot())
  }

  handleBeforeEmit({ type, agent, message, body }: SdkEvent): void {
    if (type === 'rate_limit_event') this.#readInfo(toRecord(message.rate_limit_info))
    else if (type === 'init' || type === 'user') this.#pending.recordInput(agent, this.#getWriteTimeMs(message))
    else if (type === 'task_notification' && message.tool_use_id) this.#pending.recordEnd(message.tool_use_id)
    else if (type === 'task_started' && message.task_type === 'local_agent') {
      this.#pending.recordInput(message.tool_use_id, this.#getWriteTimeMs(message))
    } else if (type === 'response' && typeof body.id === 'string') {
      this.#pending.recordResponse(agent, body.id, this.#getWriteTimeMs(message), Date.now())
    } else if (type === 'assistant' && !this.#isRejectionReported) {
      // Newer CLIs send no event for a rejection whose reset has passed. Only their error message has it.
      const info = toRecord(toRecord(message.api_error_params).rate_limit_info)
      if (Number(info.resetsAt) * 1000 <= Date.now()) this.#readInfo(info)
    }
    if (message.type === 'assistant') this.#isRejectionReported = false
  }

  handleAfterEmit({ type }: SdkEvent): void {
    if (type === 'rate_limit_event') this.#pending.recordEvent()
  }

  endTurn(): void {
    this.#pending.settleAll()
    this.#pending.recordEnd(undefined)
  }

  /** Returns when the CLI wrote the message, bounded because a CLI on another machine has another clock. */
  #getWriteTimeMs({ timestamp }: Fields): number {
    const writtenAtMs = (typeof timestamp === 'string' && Date.parse(timestamp)) || Date.now()
    return Math.min(Math.max(writtenAtMs, this.#startedAtMs), Date.now())
  }

  #readInfo(info: Fields): void {
    const report = parseLimitInfo(info, { ...toRecord(info.unifiedWindows), ...toRecord(info.buckets) })
    this.#isRejectionReported = info.status === 'rejected' && report.status?.outcome !== 'overage'
    // A rejected request yields no message id, so every pending response preceded it.
    if (this.#isRejectionReported) this.#pending.settleAll()
    else if (report.status && report.readings.length === 0) this.#host.tracker.setUnknownReason('cli-not-observable')
    this.#host.record(report, this.#pending.getTiming(Date.now()))
  }
}
