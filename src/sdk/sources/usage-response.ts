import { isWindowName, parsePercentReading, toEpochSeconds, toWholePercent } from '../../usage/reading.js'
import type { Report } from '../../usage/report.js'
import type { BucketName } from '../../usage/types.js'
import { type Fields, omitUndefined, toAmount, toRecord } from '../fields.js'
import { toModelWindowName } from './names.js'

/** The keys that the CLI can build from its last response headers. The endpoint has more, if only with null values. */
const ECHOED_KEYS = ['five_hour', 'seven_day', 'model_scoped']
/** The endpoint's reset times carry the microseconds of the request, so two live responses never match. */
const MICROSECONDS = /:\d\d\.\d{3}(?!000)\d{3}/

const toRecords = (list: unknown): Fields[] => (Array.isArray(list) ? list.map(toRecord) : [])
const getModelRowName = ({ display_name: name }: Fields): unknown => typeof name === 'string' && toModelWindowName(name)

function getLimitRowName({ kind, scope }: Fields): unknown {
  const { model, surface } = toRecord(scope)
  if (kind === 'session') return 'five_hour'
  if (kind === 'weekly_all') return 'seven_day'
  return kind === 'weekly_scoped' && !surface && getModelRowName(toRecord(model))
}

/** Of two rows for one window, the later wins. Older CLIs forward `limits` without deriving `model_scoped`. */
function listRows(limits: Fields): (readonly [name: unknown, row: Fields])[] {
  return [
    ...toRecords(limits.limits).map((row) => [getLimitRowName(row), row] as const),
    ...toRecords(limits.model_scoped).map((row) => [getModelRowName(row), row] as const),
    ...Object.entries(limits).map(([name, row]) => [name, toRecord(row)] as const),
  ]
}

function parseOverage(extra: Fields): Pick<Report, 'allowance' | 'spend'> {
  if (typeof extra.is_enabled !== 'boolean') return {}
  const [used, limit, percent] = [extra.used_credits, extra.monthly_limit, extra.utilization].map(toAmount)
  const fraction = percent === undefined ? (limit && used !== undefined ? used / limit : undefined) : percent / 100
  const isSpent = used !== undefined && limit !== undefined ? used >= limit : (fraction ?? 0) >= 1
  const percentUsed = fraction === undefined ? undefined : toWholePercent(fraction)
  const currency = typeof extra.currency === 'string' ? extra.currency : undefined
  const refillsAtSeconds = isSpent ? toEpochSeconds(extra.resets_at) : undefined
  return {
    allowance: { isAvailable: extra.is_enabled && !isSpent, refillsAtSeconds },
    spend: extra.is_enabled || used ? omitUndefined({ percentUsed, used, limit, currency }) : {},
  }
}

/** Parses the response to `get_usage`, in which a failed request looks like a success. */
export function parseUsageResponse(response: unknown): Report | 'unavailable' | 'failed' {
  const { rate_limits_available: isAvailable, rate_limits: rateLimits } = toRecord(response)
  const limits = toRecord(rateLimits)
  // Older CLIs return the endpoint's error body as if it were the limits.
  if (isAvailable === false || toRecord(limits.error).type === 'permission_error') return 'unavailable'
  const keys = Object.keys(limits)
  const hasUsage = keys.some((key) => isWindowName(key) || key === 'limits' || key === 'extra_usage')
  if (!hasUsage || keys.every((key) => ECHOED_KEYS.includes(key))) return 'failed'

  const windows = new Map<BucketName, Report['readings']>()
  for (const [name, row] of listRows(limits)) {
    if (!isWindowName(name)) continue
    const percent = row.utilization ?? row.percent
    const reading = parsePercentReading(name, percent, row.resets_at)
    if (reading) windows.set(name, [reading])
    else if (percent === 0 && (row.resets_at ?? null) === null) windows.set(name, [])
  }
  const text = JSON.stringify(limits)
  const idleWindows = [...windows.keys()].filter((name) => windows.get(name)?.length === 0)
  return {
    readings: [...windows.values()].flat(),
    ...parseOverage(toRecord(limits.extra_usage)),
    refresh: { idleWindows, fingerprint: MICROSECONDS.test(text) ? text : undefined },
  }
}
