import type { LeaseHolder, RecordChange } from '../account/lease.js'
import type { TallyStore } from '../account/run-tally.js'
import { addCost, type Cost, type TokenCounts, toCost } from '../estimate/cost.js'
import { recordCost } from '../estimate/ledger.js'
import { addToHistory, CostPredictor, type Prediction } from '../estimate/predictor.js'
import { addRunCost, forecastRunPoints } from '../estimate/run-usage.js'
import { getUsualModel } from '../limits/evaluate.js'
import { roundPoints } from '../usage/pace.js'
import type { BucketName } from '../usage/types.js'
import type { AdmissionRequest, Settlement } from './admission.js'
import type { UsageAccount } from './usage-account.js'

/** A request from its admission on. `cost` is what has been recorded for it. */
export type SentRequest = {
  request: AdmissionRequest
  prediction: Prediction
  holder: LeaseHolder
  startedAtMs: number
  cost?: Cost
}

const RECENT_COST_COUNT = 20

/** Predicts the costs of one run's requests, and records the real ones for the run and its label. */
export class CostRecorder {
  readonly predictor = new CostPredictor()
  readonly #account: UsageAccount
  readonly #tally: TallyStore
  readonly #label: string
  #recentCosts: Cost[] = []

  constructor(account: UsageAccount, tally: TallyStore, label: string) {
    this.#account = account
    this.#tally = tally
    this.#label = label
  }

  /** The costs of this session's last requests. */
  get recentCosts(): readonly Cost[] {
    return this.#recentCosts
  }

  predict(request: AdmissionRequest): Prediction {
    const { record, clock } = this.#account
    const model = request.model ?? getUsualModel({ ledger: record.estimate })
    return this.predictor.predict({ ...request, model }, record.estimate.history, clock.now())
  }

  /** Records the cost of `sent`, less what is recorded already, and releases its lease in the same write. */
  settle(sent: SentRequest, settlement: Settlement | undefined): void {
    const { request, prediction, holder, startedAtMs, cost: recorded } = sent
    const model = settlement?.model ?? request.model ?? prediction.cost.model
    const cost = settlement ? toCost(model, settlement.tokens) : (recorded ?? prediction.cost)
    const added = recorded ? addCost(cost, recorded, -1) : cost
    const record = this.#createChange(added, !recorded && holder.hasLapsed ? addCost(cost, prediction.cost, -1) : added)
    sent.cost = cost
    if (!recorded) this.#recentCosts = [...this.#recentCosts.slice(1 - RECENT_COST_COUNT), cost]
    const { tokens = { ...prediction.prompt, input: 0, output: 0 } } = settlement ?? {}
    if (settlement || !recorded) this.predictor.record({ ...request, model }, prediction, tokens, startedAtMs)
    holder.release((current) => {
      const changed = record(current)
      if (!settlement || recorded) return changed
      const history = addToHistory(changed.estimate.history, prediction, settlement.tokens)
      return { ...changed, estimate: { ...changed.estimate, history } }
    })
  }

  /** Records tokens that belong to no admission. A negative count takes back a guess. */
  record(model: string, tokens: Partial<TokenCounts>): void {
    if (Object.values(tokens).some(Boolean)) this.#account.update(this.#createChange(toCost(model, tokens)))
  }

  getRunUsage(): Partial<Record<BucketName, number>> {
    const { record } = this.#account
    const { usage } = this.#tally.read(record)
    return Object.fromEntries(
      record.estimate.meters.map((meter) => [
        meter.kind,
        roundPoints(forecastRunPoints(usage, record.estimate, meter).mean),
      ]),
    )
  }

  #createChange(runCost: Cost, accountCost = runCost): RecordChange {
    const [nowMs, label] = [this.#account.clock.now(), this.#label]
    const addToRun = this.#tally.change(this.#account.record, (tally, ledger) => ({
      ...tally,
      usage: addRunCost(tally.usage, ledger, runCost),
    }))
    return (record) => addToRun({ ...record, estimate: recordCost(record.estimate, accountCost, nowMs, label) })
  }
}
