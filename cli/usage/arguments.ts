import { parseArgs } from 'node:util'
import { UsageError } from '../../src/base/errors.js'
import { LIMIT_OPTIONS, parseBudgetOptions, requireConsistentBudget } from '../shared/budget-options.js'
import { STORE_OPTIONS } from '../shared/store-options.js'

const FLAG = { type: 'boolean' } as const
const OPTIONS = {
  ...LIMIT_OPTIONS,
  ...STORE_OPTIONS,
  refresh: FLAG,
  watch: FLAG,
  list: FLAG,
  forget: FLAG,
  remove: FLAG,
  json: FLAG,
  oneline: FLAG,
  'status-line': FLAG,
  'by-label': FLAG,
} as const

const CONFLICTS: (keyof typeof OPTIONS)[][] = [
  ['watch', 'wait', 'status-line'],
  ['refresh', 'status-line'],
  ['json', 'oneline', 'status-line'],
  ['by-label', 'oneline', 'status-line'],
]

export type UsageArguments = ReturnType<typeof parseUsageArguments>

/** @throws {UsageError} For an unknown option, or options that do not go together. */
export function parseUsageArguments(args: string[]) {
  const { values, positionals } = parseArgs({ args, allowPositionals: true, options: OPTIONS })
  const [name, ...extra] = positionals
  const { json: _json, redis: _redis, ...actions } = values
  const actionCount = Object.keys(actions).length
  if (extra.length > 0) throw new UsageError('usage takes one account name. Quote a name with spaces.')
  if (values.list && (name !== undefined || actionCount > 1))
    throw new UsageError('--list takes only --json and --redis.')
  const deletion = (['forget', 'remove'] as const).find((option) => values[option])
  if (deletion && actionCount > 1) throw new UsageError(`--${deletion} takes no other option but --redis.`)
  const needsName = (['forget', 'remove', 'watch', 'status-line', 'by-label'] as const).find((option) => values[option])
  if (needsName && name === undefined) throw new UsageError(`--${needsName} needs an account name. --list shows them.`)
  for (const options of CONFLICTS) {
    const [first, second] = options.filter((option) => values[option])
    if (second) throw new UsageError(`Give either --${first} or --${second}, not both.`)
  }
  const hasBudget = Object.keys(LIMIT_OPTIONS).some((option) => option in values)
  const budget = hasBudget ? parseBudgetOptions(values) : undefined
  if (budget) requireConsistentBudget(budget, budget)
  return { name, values, budget: budget && { ...budget, maxWaitMs: budget.maxWaitMs ?? Number.POSITIVE_INFINITY } }
}
