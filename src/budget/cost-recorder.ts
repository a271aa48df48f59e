import type { LeaseHolder, RecordChange } from '../account/lease.js'
import { roundPoints } from '../usage/attribution.js'
import type { ModelCost } from '../usage/calibration.js'
import { CostPredictor, type Prediction } from '../usage/cost-predictor.js'
import { correctPrediction } from '../usage/estimate.js'
import { EMPTY_LEDGER, recordCost } from '../usage/ledger.js'
import { getModelFamily } from '../usage/models.js'
import { RunUsage } from '../usage/run-usage.js'
import type { BucketName } from '../usage/types.js'
import type { AdmissionRequest } from './admission.js'
import type { UsageAccount } from './usage-account.js'

/** `cost` is what to reserve: the prediction after correction. */
export type CostEstimate = { prediction: Prediction; cost: ModelCost }

/** Predicts the costs of one run's requests, and records the real ones for the run and its label. */
export class CostRecorder {
  readonly runUsage = new RunUsage()
  readonly #account: UsageAccount
  readonly #label: string | undefined
  readonly #predictor = new CostPredictor()

  /** Without `label`, costs count for the run alone, and are not stored. */
  constructor(account: UsageAccount, label: string | undefined) {
    this.#account = account
    this.#label = label
  }

  estimate({ model = '', sizeBytes }: AdmissionRequest): CostEstimate {
    const prediction = this.#predictor.predict(getModelFamily(model), sizeBytes ?? 0, this.#account.clock.now())
    const baseCost = { model: prediction.model, usd: prediction.baseUsd }
    const correctedUsd = correctPrediction(this.#account.record.ledger ?? EMPTY_LEDGER, baseCost)
    const usd = sizeBytes === undefined ? 0 : correctedUsd + prediction.excessUsd
    return { prediction, cost: { model: prediction.model, usd } }
  }

  /** Records a served request, and releases `holder` in the same write. */
  settle({ prediction, cost }: CostEstimate, realUsd: number | undefined, holder: LeaseHolder): void {
    const usd = realUsd ?? cost.usd
    const hasSize = prediction.sizeBytes > 0
    if (hasSize) this.#predictor.record(prediction, usd - prediction.baseUsd, this.#account.clock.now())
    holder.release(this.#createChange({ model: cost.model, usd }, hasSize && realUsd ? prediction.baseUsd : undefined))
  }

  /** Records a cost that belongs to no admission. */
  record(model: string, usd: number): void {
    if (usd > 0) this.#account.update(this.#createChange({ model: getModelFamily(model), usd }))
  }

  getRunUsage(): Partial<Record<BucketName, number>> {
    const { meters } = this.#account.record.ledger ?? EMPTY_LEDGER
    return Object.fromEntries(meters.map((meter) => [meter.kind, roundPoints(this.runUsage.getPoints(meter))]))
  }

  #createChange(cost: ModelCost, predictedUsd?: number): RecordChange {
    const settled = { ...cost, settledAtMs: this.#account.clock.now() }
    this.runUsage.add(cost, this.#account.record.ledger ?? EMPTY_LEDGER)
    const label = this.#label
    if (label === undefined) return (record) => record
    return (record) => ({
      ...record,
      ledger: recordCost(record.ledger ?? EMPTY_LEDGER, settled, label, predictedUsd),
    })
  }
}
