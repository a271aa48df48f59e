// The budget options of `usage` and `run`.
import { getErrorMessage, UsageError } from '../../src/base/errors.js'
import { toPrintable } from '../../src/base/text.js'
import type { Budget, Limit } from '../../src/usage/budget-types.js'
import { parseBudget } from '../../src/usage/parse-budget.js'

export const EXIT_SPENT = 75

export const BUDGET_OPTIONS = {
  max: { type: 'string', multiple: true },
  'max-ahead-of-pace': { type: 'string', multiple: true },
  'allow-overage': { type: 'boolean' },
  wait: { type: 'boolean' },
  'max-wait': { type: 'string' },
} as const

type BudgetValues = Partial<Record<'max' | 'max-ahead-of-pace' | 'max-run', string[]>> &
  Partial<Record<'allow-overage' | 'wait', boolean>> &
  Partial<Record<'max-wait' | 'when-unknown', string>>

const OPTION_NAMES = {
  maxPercent: '--max',
  maxAheadOfPace: '--max-ahead-of-pace',
  maxRunPercent: '--max-run',
  whenUnknown: '--when-unknown',
}
const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }

/** `80` is for both account-wide windows, and `seven_day=70` for one. Of two limits for a window, the lower counts. */
function parseLimitOption(option: string, texts: string[] | undefined): Limit | undefined {
  if (!texts) return undefined
  const entries = texts.map((text) => {
    const [, window, percent] = /^(?:(.+)=)?(\d+(?:\.\d+)?)%?$/.exec(text.trim().toLowerCase()) ?? []
    if (!percent)
      throw new UsageError(`${option} takes a percentage, as in 80 or seven_day=80, not "${toPrintable(text)}".`)
    return { window, percent: Number(percent) }
  })
  if (entries.every(({ window }) => !window)) return Math.min(...entries.map(({ percent }) => percent))
  const limits = new Map<string, number>()
  for (const { window, percent } of entries) {
    for (const name of window ? [window] : ['five_hour', 'seven_day'])
      limits.set(name, Math.min(percent, limits.get(name) ?? percent))
  }
  return Object.fromEntries(limits)
}

function parseDurationMs(text: string): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)([smhd])$/.exec(text.trim().toLowerCase()) ?? []
  if (!amount) throw new UsageError(`--max-wait takes a duration, as in 90m, 12h or 7d, not "${toPrintable(text)}".`)
  return Number(amount) * Number(UNIT_MS[unit])
}

/** @throws {UsageError} For an invalid value. */
export function parseBudgetOptions(values: BudgetValues): Budget {
  if (values['max-wait'] !== undefined && !values.wait) throw new UsageError('--max-wait needs --wait.')
  const budget = {
    maxPercent: parseLimitOption('--max', values.max),
    maxAheadOfPace: parseLimitOption('--max-ahead-of-pace', values['max-ahead-of-pace']),
    maxRunPercent: parseLimitOption('--max-run', values['max-run']),
    allowOverage: values['allow-overage'],
    whenSpent: values.wait ? 'wait' : 'stop',
    maxWaitMs: values['max-wait'] === undefined ? undefined : parseDurationMs(values['max-wait']),
    whenUnknown: values['when-unknown']?.toLowerCase(),
  } as Budget
  try {
    parseBudget(budget)
  } catch (error) {
    const toOptionName = (_path: string, key: keyof typeof OPTION_NAMES): string => OPTION_NAMES[key]
    throw new UsageError(toPrintable(getErrorMessage(error).replace(/^budget\.(\w+)\S*/, toOptionName)))
  }
  return budget
}
