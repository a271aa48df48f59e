import { isResetTime, isWindowName, type Reading, toReading, toWholePercent } from '../../usage/reading.js'
import type { Report, ResponseStatus } from '../../usage/report.js'
import { type Fields, toAmount, toRecord } from '../fields.js'

const toResetTime = (value: unknown): number | undefined => (isResetTime(value) ? value : undefined)

function parseOutcome(info: Fields): ResponseStatus['outcome'] | undefined {
  if (info.isUsingOverage === true || info.overageInUse === true) return 'overage'
  if (info.status === 'allowed_warning') return 'warning'
  return info.status === 'allowed' || info.status === 'rejected' ? info.status : undefined
}

function parseStatus(info: Fields, windows: Fields, readings: Reading[]): ResponseStatus | undefined {
  const outcome = parseOutcome(info)
  const kind = isWindowName(info.rateLimitType) ? info.rateLimitType : undefined
  const resetsAtSeconds = toResetTime(info.resetsAt) ?? readings.find((reading) => reading.kind === kind)?.resetsAt
  const reason = [info.errorCode, info.overageDisabledReason].find((code) => typeof code === 'string')
  // The CLI reports a status even for a response without limit headers, such as a throttling 429.
  const isEmpty = kind === undefined && resetsAtSeconds === undefined && readings.length === 0
  if (!outcome || (isEmpty && outcome !== 'overage' && !(outcome === 'rejected' && reason))) return undefined
  const named = [{ kind, resetsAtSeconds }]
  if (outcome === 'allowed' || outcome === 'warning') return { outcome, claims: named }

  const exhausted = readings.flatMap((reading) => {
    const { status } = toRecord(windows[reading.kind])
    const isExhausted = status === undefined ? reading.utilization >= 1 : status === 'rejected'
    return isExhausted ? { kind: reading.kind, resetsAtSeconds: reading.resetsAt } : []
  })
  const others = exhausted.filter((claim) => claim.kind !== kind)
  return { outcome, reason, claims: kind || exhausted.length === 0 ? [...named, ...others] : exhausted }
}

function parseAllowance(info: Fields, status: ResponseStatus | undefined): Report['allowance'] {
  if (status?.outcome === 'overage') return { isAvailable: true }
  if (status?.outcome !== 'rejected' && info.overageStatus !== 'rejected') {
    return info.overageStatus === undefined ? undefined : { isAvailable: true }
  }
  const claimedReset = info.rateLimitType === 'overage' ? info.resetsAt : undefined
  return { isAvailable: false, refillsAtSeconds: toResetTime(info.overageResetsAt ?? claimedReset) }
}

/** Parses a `rate_limit_info` and the windows that came with it, each `{ utilization, resetsAt, status? }`. */
export function parseLimitInfo(info: Fields, windows: Fields): Report {
  const { rateLimitType } = info
  // A window of the same name overrides the top-level value, which can be from an earlier response.
  const all = { ...(typeof rateLimitType === 'string' && { [rateLimitType]: info }), ...windows }
  const readings = Object.entries(all).flatMap(([name, window]) => {
    const { utilization, resetsAt } = toRecord(window)
    return (isWindowName(name) && toReading(name, utilization, resetsAt)) || []
  })
  const status = parseStatus(info, windows, readings)
  const spentFraction = toAmount(toRecord(all.overage).utilization)
  const spend = spentFraction === undefined ? undefined : { percentUsed: toWholePercent(spentFraction) }
  return { readings, status, allowance: parseAllowance(info, status), spend }
}
