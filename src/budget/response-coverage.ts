import { getModelFamily } from '../usage/models.js'
import { getWindowId } from '../usage/reading.js'
import type { Report } from '../usage/report.js'
import type { BucketName } from '../usage/types.js'

/** The only per-model window in the CLI's own events. */
const WINDOW_IN_EVENTS = 'seven_day_overage_included'

/** Tracks which usage a run's responses report. */
export class ResponseCoverage {
  readonly #hasResponseHeaders: boolean
  /** The windows in the last served response, per model family. */
  readonly #windowsByModel = new Map<string, BucketName[]>()
  #state: 'no-response' | 'has-usage' | 'lacks-usage' = 'no-response'

  constructor(hasResponseHeaders: boolean) {
    this.#hasResponseHeaders = hasResponseHeaders
  }

  /** Why the run cannot know its usage, once a complete response has shown that. */
  get missingUsageReason(): string | undefined {
    return this.#state === 'lacks-usage' ? "responses carry no plan usage, and whenUnknown is not 'run'" : undefined
  }

  record({ readings, status, spend }: Report, model = ''): void {
    if (readings.length > 0 || spend || status?.outcome === 'overage') this.#state = 'has-usage'
    if (!status || status.outcome === 'rejected') return
    this.#windowsByModel.set(
      getModelFamily(model),
      readings.map(({ kind }) => getWindowId(kind)),
    )
  }

  /** Call when a served response has delivered all the usage that it has. */
  recordCompleteResponse(): void {
    if (this.#state === 'no-response') this.#state = 'lacks-usage'
  }

  willReportWindow(kind: BucketName, model = ''): boolean {
    const windows = this.#windowsByModel.get(getModelFamily(model))
    return windows ? windows.includes(kind) : this.#hasResponseHeaders || kind === WINDOW_IN_EVENTS
  }
}
