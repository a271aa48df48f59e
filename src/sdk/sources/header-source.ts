import nodeCrypto from 'node:crypto'
import { hasMoved, type Reading } from '../../usage/reading.js'
import type { Timing } from '../../usage/report.js'
import type { SdkEvent } from '../events.js'
import { type Fields, toAmount, toRecord } from '../fields.js'
import { CliEventSource } from './cli-events.js'
import { HEADER_LINE_TYPE } from './header-line.js'
import { parseHeaders } from './headers.js'
import { parseLimitInfo } from './limit-info.js'
import type { Source, SourceHost } from './source.js'

function parseTiming({ startedAtMs, arrivedAtMs }: Fields): Timing {
  return { startedAtMs: toAmount(startedAtMs) ?? Date.now(), arrivedAtMs: toAmount(arrivedAtMs) ?? Date.now() }
}

/** Reads usage from header lines, and from the CLI's events until the first such line. */
export class HeaderSource implements Source {
  readonly #host: SourceHost
  /** Dropped at the first header line, because older CLIs send stale events. */
  #fallback: Source | undefined
  /** The windows as of the last event. */
  #reportedWindows: readonly Reading[] = []
  /** The `rate_limit_info` of a response that moved a window, until an event reports the move. */
  #pendingInfo: Fields | undefined
  /** The last response, if it was a 429. */
  #rejection: { info: Fields; windows: Fields } | undefined

  constructor(host: SourceHost) {
    this.#host = host
    this.#fallback = new CliEventSource(host)
  }

  handleBeforeEmit(event: SdkEvent): void {
    if (event.type === HEADER_LINE_TYPE) this.#readLine(event.message)
    else this.#fallback?.handleBeforeEmit(event)
    if (event.type !== 'rate_limit_event') return
    this.#reportedWindows = this.#host.tracker.getWindows()
    this.#pendingInfo = undefined
    this.#addBillingReason(toRecord(event.message.rate_limit_info))
  }

  handleAfterEmit(event: SdkEvent): void {
    this.#fallback?.handleAfterEmit(event)
  }

  endTurn(): void {
    this.#sendPendingEvent()
    this.#fallback?.endTurn()
  }

  #readLine(line: Fields): void {
    this.#fallback = undefined
    this.#sendPendingEvent()
    const { info, windows } = parseHeaders(toRecord(line.headers), line.status)
    const report = parseLimitInfo(info, windows)
    this.#rejection = line.status === 429 ? { info, windows } : undefined
    this.#host.record(report, parseTiming(line))
    const isInResponse = ({ kind }: Reading): boolean => report.readings.some((reading) => reading.kind === kind)
    const responseWindows = this.#host.tracker.getWindows().filter(isInResponse)
    if (responseWindows.some((window) => hasMoved(window, this.#reportedWindows))) this.#pendingInfo = info
    this.#host.sendSnapshot()
  }

  /** A 429 has the billing reason in its body, which only the CLI reads. */
  #addBillingReason({ errorCode }: Fields): void {
    if (!this.#rejection || typeof errorCode !== 'string') return
    const { status } = parseLimitInfo({ ...this.#rejection.info, errorCode }, this.#rejection.windows)
    this.#host.record({ readings: [], status }, parseTiming({}))
  }

  /** Sends the event with `buckets` where the CLI sent none. */
  #sendPendingEvent(): void {
    const [info, sessionId] = [this.#pendingInfo, this.#host.getSessionId()]
    if (info === undefined || sessionId === undefined) return
    this.#reportedWindows = this.#host.tracker.getWindows()
    this.#pendingInfo = undefined
    const uuid = nodeCrypto.randomUUID()
    this.#host.sendEvent({ type: 'rate_limit_event', rate_limit_info: info, uuid, session_id: sessionId })
  }
}
