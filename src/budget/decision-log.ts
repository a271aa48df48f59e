import type { PredictedCost } from '../estimate/cost.js'
import { forecastLevel, forecastPoints, getUpperBound, isCalibrated } from '../estimate/forecast.js'
import type { UsageView } from '../limits/view.js'
import type { Decision } from './decision.js'

/** Returns one line with a decision and the numbers behind it. */
export function describeDecision(decision: Decision, cost: PredictedCost, { ledger }: UsageView): string {
  const windows = ledger.meters.map((meter) => {
    const level = forecastLevel(ledger, meter)
    const numbers = {
      reading: meter.percent,
      mean: level.mean,
      deviation: Math.sqrt(level.variance),
      request: forecastPoints(ledger, meter, [cost]).mean,
      upperBound: getUpperBound(forecastLevel(ledger, meter, [cost])),
      lagMs: meter.filters[0]?.lagMs ?? 0,
    }
    const fields = Object.entries(numbers).map(([name, value]) => `${name}=${Number(value.toFixed(2))}`)
    return `${meter.kind}(${fields.join(' ')} calibrated=${isCalibrated(ledger, meter)})`
  })
  return [JSON.stringify(decision), `model=${JSON.stringify(cost.model)}`, ...windows].join(' ')
}
