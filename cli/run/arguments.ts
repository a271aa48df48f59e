import { parseArgs } from 'node:util'
import { getErrorMessage, UsageError } from '../../src/base/errors.js'
import { parseOptions } from '../../src/base/schema.js'
import { type Limits, labelSchema, parseBudget } from '../../src/usage/parse-budget.js'
import { BUDGET_OPTIONS, parseBudgetOptions } from '../shared/budget-options.js'
import { STORE_OPTIONS } from '../shared/store-options.js'

export type RunArguments = {
  name: string
  limits: Limits
  label?: string
  redis?: string
  command: string
  commandArguments: string[]
}

const SYNOPSIS = 'run <account> [options] -- <command…>'
const OPTIONS = {
  ...BUDGET_OPTIONS,
  ...STORE_OPTIONS,
  'max-run': { type: 'string', multiple: true },
  'when-unknown': { type: 'string' },
  label: { type: 'string' },
} as const

/** @throws {UsageError} For an unknown option, or a missing account, `--` or command. */
export function parseRunArguments(args: string[]): RunArguments {
  const separatorIndex = args.indexOf('--')
  if (separatorIndex === -1) throw new UsageError(`run needs "--" before the command: ${SYNOPSIS}`)
  const { values, positionals } = parseArgs({
    args: args.slice(0, separatorIndex),
    allowPositionals: true,
    options: OPTIONS,
  })
  const [[name, ...extra], [command, ...commandArguments]] = [positionals, args.slice(separatorIndex + 1)]
  if (!name?.trim() || extra.length > 0) throw new UsageError(`run takes one account name: ${SYNOPSIS}`)
  if (!command) throw new UsageError(`run needs a command after "--": ${SYNOPSIS}`)
  try {
    if (values.label !== undefined) parseOptions(labelSchema, values.label, '--label')
  } catch (error) {
    throw new UsageError(getErrorMessage(error))
  }
  return {
    name,
    limits: parseBudget(parseBudgetOptions(values)),
    label: values.label,
    redis: values.redis,
    command,
    commandArguments,
  }
}
