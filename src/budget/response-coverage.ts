import { hashText } from '../sdk/refresher.js'
import { getModelFamily } from '../usage/models.js'
import { getWindowId } from '../usage/reading.js'
import type { Report } from '../usage/report.js'
import type { BucketName } from '../usage/types.js'
import type { AdmissionRequest } from './admission.js'
import type { UsageAccount } from './usage-account.js'

/**
 * `plan`: responses carry usage, or are expected to. `lapsed`: they did, and the last one did not.
 * `none`: no response of the run has. `foreign`: something else pays, so the plan's limits do not apply.
 */
export type Coverage = 'plan' | 'lapsed' | 'none' | 'foreign'

/** The only per-model window in the CLI's own events. */
const WINDOW_IN_EVENTS = 'seven_day_overage_included'
const MAX_GATEWAY_COUNT = 16

export const hasUsage = ({ readings, status, spend }: Report): boolean =>
  readings.length > 0 || spend !== undefined || status?.outcome === 'overage'

const getKey = ({ model = '', otherPayer = '' }: AdmissionRequest): string => `${otherPayer} ${getModelFamily(model)}`
const getGatewayId = ({ otherPayer, endpoint }: AdmissionRequest): string | undefined =>
  otherPayer && endpoint && hashText(`${otherPayer} ${endpoint}`).slice(0, 12)

/** Tracks which usage a run's responses report, per payer and model family. */
export class ResponseCoverage {
  readonly #account: UsageAccount
  readonly #hasResponseHeaders: boolean
  readonly #states = new Map<string, 'plan' | 'lapsed' | 'none'>()
  /** The windows in the last served response. */
  readonly #windows = new Map<string, BucketName[]>()
  #hasHadUsage = false

  constructor(account: UsageAccount, hasResponseHeaders: boolean) {
    this.#account = account
    this.#hasResponseHeaders = hasResponseHeaders
  }

  get(request: AdmissionRequest, record = this.#account.record): Coverage {
    const state = this.#states.get(getKey(request))
    if (state === 'none') return this.#hasHadUsage || request.otherPayer ? 'foreign' : 'none'
    if (state || !request.otherPayer) return state ?? 'plan'
    return record.gateways?.includes(getGatewayId(request) ?? '') ? 'plan' : 'foreign'
  }

  record(report: Report, request: AdmissionRequest): void {
    if (hasUsage(report)) {
      this.#hasHadUsage = true
      this.#states.set(getKey(request), 'plan')
      this.#setGateway(request, true)
    }
    if (!report.status || report.status.outcome === 'rejected') return
    this.#windows.set(
      getKey(request),
      report.readings.map(({ kind }) => getWindowId(kind)),
    )
  }

  /** Call when a served response had no usage. */
  recordAbsence(request: AdmissionRequest): void {
    const state = this.#states.get(getKey(request)) ?? 'none'
    this.#states.set(getKey(request), state === 'none' ? state : 'lapsed')
    this.#setGateway(request, false)
  }

  willReportWindow(kind: BucketName, request: AdmissionRequest): boolean {
    return this.#windows.get(getKey(request))?.includes(kind) ?? (this.#hasResponseHeaders || kind === WINDOW_IN_EVENTS)
  }

  /** Stored, because a series of sessions with one request each would never learn it. */
  #setGateway(request: AdmissionRequest, isGateway: boolean): void {
    const id = getGatewayId(request)
    if (!id || isGateway === (this.#account.record.gateways?.includes(id) ?? false)) return
    this.#account.update((record) => {
      const others = record.gateways?.filter((other) => other !== id) ?? []
      return { ...record, gateways: isGateway ? [...others, id].slice(-MAX_GATEWAY_COUNT) : others }
    })
  }
}
