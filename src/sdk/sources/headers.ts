import { isResetTime } from '../../usage/reading.js'
import { type Fields, omitUndefined } from '../fields.js'
import { toModelWindowName } from './names.js'

const DECIMAL = /^(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i
const STATUSES: unknown[] = ['allowed', 'allowed_warning', 'rejected']

/** Number() alone would read an empty header as 0. */
function parseDecimal(text: unknown): number | undefined {
  return typeof text === 'string' && DECIMAL.test(text) ? Number(text) : undefined
}

const parseReset = (text: unknown): number | undefined => [parseDecimal(text)].find(isResetTime)
const parseHeaderStatus = (text: unknown): unknown => (STATUSES.includes(text) ? text : undefined)
const parseWord = (text: unknown): unknown => (typeof text === 'string' && text !== '' ? text : undefined)

/** Returns the window name for a header's abbreviation, such as `5h`. */
function expandAbbreviation(abbreviation: string): string | undefined {
  if (abbreviation === '5h') return 'five_hour'
  if (abbreviation === '7d') return 'seven_day'
  if (abbreviation === 'overage') return abbreviation
  if (abbreviation === '7d_oi') return 'seven_day_overage_included'
  return abbreviation.startsWith('7d_') ? toModelWindowName(abbreviation.slice(3)) : undefined
}

/** Converts one response's unified headers, named without their prefix, to the shape of the CLI's own event. */
export function parseHeaders(headers: Fields, httpStatus: unknown): { info: Fields; windows: Fields } {
  const windows: Record<string, Fields> = {}
  for (const [header, value] of Object.entries(headers)) {
    const abbreviation = header.endsWith('-utilization') ? header.slice(0, -'-utilization'.length) : ''
    const name = expandAbbreviation(abbreviation)
    if (name === undefined) continue
    windows[name] = {
      utilization: parseDecimal(value),
      resetsAt: parseDecimal(headers[`${abbreviation}-reset`]),
      status: parseHeaderStatus(headers[`${abbreviation}-status`]),
    }
  }

  const isAccountExhausted = windows.five_hour?.status === 'rejected' || windows.seven_day?.status === 'rejected'
  const isRejected = httpStatus === 429
  const impliedStatus = isAccountExhausted ? 'rejected' : 'allowed'
  const status = isRejected ? 'rejected' : (parseHeaderStatus(headers.status) ?? impliedStatus)
  const overageStatus = parseHeaderStatus(headers['overage-status'])
  const info = {
    status,
    resetsAt: parseReset(headers.reset),
    rateLimitType: parseWord(headers['representative-claim']),
    overageStatus,
    overageResetsAt: parseReset(headers['overage-reset']),
    overageDisabledReason: parseWord(headers['overage-disabled-reason']),
    isUsingOverage: !isRejected && status === 'rejected' && overageStatus !== undefined && overageStatus !== 'rejected',
    overageInUse: (!isRejected && headers['overage-in-use'] === 'true') || undefined,
  }
  return { info: omitUndefined(info), windows }
}
