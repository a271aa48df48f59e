import { listLiveLeases } from '../account/lease.js'
import { getUpperRate, type ModelCost } from '../usage/calibration.js'
import { estimateMarginPoints, estimateRequestPoints, estimateUsedPercent } from '../usage/estimate.js'
import { describeViolations } from '../usage/violations.js'
import type { AdmissionRequest } from './admission.js'
import { createRunView, type Decision } from './decision.js'
import type { UsageAccount } from './usage-account.js'

/** Returns one line with a decision and the numbers behind it. */
export function describeDecision(
  decision: Decision,
  { request, cost }: { request: AdmissionRequest; cost?: ModelCost },
  { record, ownObservations, clock }: UsageAccount,
): string {
  const { ledger, snapshot } = createRunView(record, ownObservations, clock.now())
  const windows = ledger.meters
    .filter((meter) => snapshot.windows.some(({ resetsAt }) => resetsAt === meter.resetsAtSeconds))
    .map((meter) => {
      const numbers = {
        reading: meter.percent,
        estimate: estimateUsedPercent(meter),
        request: cost ? estimateRequestPoints(meter, cost) : 0,
        margin: estimateMarginPoints(ledger, meter),
        pointsPerUsd: getUpperRate(meter.calibration, meter.kind, cost?.model),
      }
      return `${meter.kind}(${Object.entries(numbers)
        .map(([name, value]) => `${name}=${value.toFixed(2)}`)
        .join(' ')})`
    })
  const { type, ...rest } = decision
  const detail = decision.type === 'refuse' ? describeViolations(decision.violations) : JSON.stringify(rest)
  const leaseCount = listLiveLeases(record, clock.now()).length
  const fields = [
    `model=${JSON.stringify(request.model)}`,
    `usd=${(cost?.usd ?? 0).toFixed(4)}`,
    `leases=${leaseCount}`,
  ]
  return [type, ...fields, ...windows, detail].join(' ')
}
