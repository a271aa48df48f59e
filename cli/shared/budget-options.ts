// The budget options of `usage`, `run`, `enable` and `budget`.
import { getErrorMessage, UsageError } from '../../src/base/errors.js'
import { parseOptions } from '../../src/base/schema.js'
import { toPrintable } from '../../src/base/text.js'
import type { Budget, Limit } from '../../src/limits/budget-types.js'
import { labelSchema, parseBudget } from '../../src/limits/parse-budget.js'

export const EXIT_SPENT = 75

const [FLAG, TEXT, TEXTS] = [{ type: 'boolean' }, { type: 'string' }, { type: 'string', multiple: true }] as const

/** Those that need no run. */
export const LIMIT_OPTIONS = {
  max: TEXTS,
  'max-ahead-of-pace': TEXTS,
  'allow-overage': FLAG,
  wait: FLAG,
  'max-wait': TEXT,
}
const POSITIVE_OPTIONS = { ...LIMIT_OPTIONS, 'max-run': TEXTS, 'when-unknown': TEXT, 'wrap-up': FLAG }
type OptionName = keyof typeof POSITIVE_OPTIONS
const NEGATIVE_OPTIONS = Object.fromEntries(Object.keys(POSITIVE_OPTIONS).map((name) => [`no-${name}`, FLAG]))
export const BUDGET_OPTIONS = { ...POSITIVE_OPTIONS, ...(NEGATIVE_OPTIONS as Record<`no-${OptionName}`, typeof FLAG>) }

type OptionValues = Partial<Record<OptionName | `no-${OptionName}`, string[] | string | boolean>>

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }

/** `80` is for both account-wide windows, and `seven_day=70` for one. Of two limits for a window, the lower counts. */
function parseLimitOption(value: unknown, option: string): Limit {
  const entries = (value as string[]).map((text) => {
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

export function parseDurationMs(text: unknown, option: string): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)([smhd])$/.exec(String(text).trim().toLowerCase()) ?? []
  if (!amount)
    throw new UsageError(`${option} takes a duration, as in 90m, 12h or 7d, not "${toPrintable(String(text))}".`)
  return Number(amount) * Number(UNIT_MS[unit])
}

function formatLimit(limit: unknown, option: string): string {
  const texts =
    typeof limit === 'number' ? [limit] : Object.entries(limit as object).map(([name, percent]) => `${name}=${percent}`)
  return texts.map((text) => `${option} ${text}`).join(' ')
}

function formatDurationOption(durationMs: unknown, option: string): string {
  const [unit, unitMs] = Object.entries(UNIT_MS).findLast(([, each]) => Number(durationMs) % each === 0) ?? ['s', 1000]
  return `${option} ${Number(durationMs) / unitMs}${unit}`
}

type Field = {
  key: keyof Budget
  /** The value of the option's `--no-` form. */
  negation: unknown
  parse(value: unknown, option: string): unknown
  format?(value: unknown, option: string): string
}

const FIELDS: Record<OptionName, Field> = {
  max: { key: 'maxPercent', negation: {}, parse: parseLimitOption, format: formatLimit },
  'max-ahead-of-pace': { key: 'maxAheadOfPace', negation: {}, parse: parseLimitOption, format: formatLimit },
  'max-run': { key: 'maxRunPercent', negation: {}, parse: parseLimitOption, format: formatLimit },
  'allow-overage': { key: 'allowOverage', negation: false, parse: () => true },
  wait: { key: 'whenSpent', negation: 'stop', parse: () => 'wait' },
  'max-wait': { key: 'maxWaitMs', negation: Number.MAX_VALUE, parse: parseDurationMs, format: formatDurationOption },
  'when-unknown': {
    key: 'whenUnknown',
    negation: 'stop',
    parse: (text) => String(text).toLowerCase(),
    format: (value, option) => `${option} ${value}`,
  },
  'wrap-up': { key: 'wrapUp', negation: false, parse: () => true },
}

/**
 * Returns only the fields that `values` set.
 * @throws {UsageError} For an invalid value.
 */
export function parseBudgetOptions(values: OptionValues): Budget {
  const entries = Object.entries(FIELDS).flatMap(([name, { key, negation, parse }]) => {
    const [value, isNegated] = [values[name as OptionName], values[`no-${name as OptionName}`]]
    if (value !== undefined && isNegated) throw new UsageError(`Give either --${name} or --no-${name}, not both.`)
    if (isNegated) return [[key, negation]]
    return value === undefined ? [] : [[key, parse(value, `--${name}`)]]
  })
  const budget = Object.fromEntries(entries)
  try {
    parseBudget(budget)
  } catch (error) {
    const toOptionName = (_path: string, key: string): string =>
      `--${Object.entries(FIELDS).find(([, field]) => field.key === key)?.[0]}`
    throw new UsageError(toPrintable(getErrorMessage(error).replace(/^budget\.(\w+)\S*/, toOptionName)))
  }
  return budget
}

/** Returns the options that would set `budget`. */
export function formatBudgetOptions(budget: Budget): string[] {
  return Object.entries(FIELDS).flatMap(([name, { key, negation, format }]) => {
    if (budget[key] === undefined) return []
    if (JSON.stringify(budget[key]) === JSON.stringify(negation)) return `--no-${name}`
    return format?.(budget[key], `--${name}`) ?? `--${name}`
  })
}

/** @throws {UsageError} If the fields of `budget`, which includes those in `given`, contradict each other. */
export function requireConsistentBudget(budget: Budget, given: Budget): void {
  const { maxPercent, allowOverage, whenSpent } = parseBudget(budget)
  if (given.maxWaitMs !== undefined && given.maxWaitMs !== Number.MAX_VALUE && whenSpent !== 'wait')
    throw new UsageError('--max-wait needs --wait.')
  const highest = Math.max(...maxPercent.values())
  if (highest > 100 && !allowOverage)
    throw new UsageError(`--max ${highest} needs --allow-overage: usage above 100% is paid.`)
}

/** @throws {UsageError} For an empty or very long label. */
export function parseLabelOption(label: string | undefined): string | undefined {
  try {
    return label === undefined ? undefined : parseOptions(labelSchema, label, '--label')
  } catch (error) {
    throw new UsageError(getErrorMessage(error))
  }
}
