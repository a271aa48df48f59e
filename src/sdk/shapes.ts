import nodeCrypto from 'node:crypto'
import { type Reading, toTwoDecimalPercent } from '../usage/reading.js'
import type { SdkEvent } from './events.js'
import { type Fields, toRecord } from './fields.js'
import type { RateLimitBuckets, SDKRateLimitsSnapshotMessage } from './public-types.js'

type Emit = (message: unknown) => void

/** Returns `event` with `buckets`. Every field that the SDK sent is kept, its own `buckets` included. */
export function addBuckets(event: Fields, windows: readonly Reading[]): Fields {
  if (windows.length === 0 || typeof event.rate_limit_info !== 'object') return event
  const info = { ...toRecord(event.rate_limit_info) }
  const buckets: RateLimitBuckets = {}
  for (const { kind, utilization, resetsAt } of windows) {
    buckets[kind] = { utilization, resetsAt }
    if (kind === info.rateLimitType) info.utilization ??= utilization
  }
  info.buckets ??= buckets
  return { ...event, rate_limit_info: info }
}

/** Emits the `rate_limits_snapshot` messages. */
export class Snapshots {
  readonly #emit: Emit
  #isEnabled: boolean
  #hasHadWindow = false
  #isDeferred = false
  #isSentForLatestResponse = false

  constructor(emit: Emit, isEnabled: boolean) {
    this.#emit = emit
    this.#isEnabled = isEnabled
  }

  send(windows: readonly Reading[], sessionId: string | undefined): void {
    this.#hasHadWindow ||= windows.length > 0
    if (!this.#isEnabled || !this.#hasHadWindow) return
    this.#isDeferred = sessionId === undefined
    if (sessionId === undefined) return
    const message: SDKRateLimitsSnapshotMessage = {
      type: 'rate_limits_snapshot',
      rate_limits: {},
      uuid: nodeCrypto.randomUUID(),
      session_id: sessionId,
    }
    for (const { kind, utilization, resetsAt } of windows) {
      message.rate_limits[kind] = { used_percentage: toTwoDecimalPercent(utilization), resets_at: resetsAt }
    }
    this.#isSentForLatestResponse = true
    this.#emit(message)
  }

  /** Sends the snapshot that was deferred because no session had started. */
  sendDeferred(windows: readonly Reading[], sessionId: string | undefined): void {
    if (this.#isDeferred) this.send(windows, sessionId)
    this.#isSentForLatestResponse = false
  }

  /** Whether `event` is the SDK's own snapshot for a response that already has one. Its first one disables the added snapshots. */
  isDuplicate(event: SdkEvent): boolean {
    if (event.type !== 'rate_limits_snapshot') return false
    const isDuplicate = this.#isSentForLatestResponse
    this.#isEnabled = this.#isSentForLatestResponse = false
    return isDuplicate
  }
}
