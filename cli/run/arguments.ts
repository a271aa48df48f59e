import { parseArgs } from 'node:util'
import { UsageError } from '../../src/base/errors.js'
import { getDefaultLabel } from '../../src/estimate/attribution.js'
import type { Budget } from '../../src/limits/budget-types.js'
import { BUDGET_OPTIONS, parseBudgetOptions, parseLabelOption } from '../shared/budget-options.js'
import { parseAccountName, STORE_OPTIONS } from '../shared/store-options.js'

export type RunArguments = {
  name: string
  budget: Budget
  label: string
  redis?: string
  command: string
  commandArguments: string[]
}

const SYNOPSIS = 'run <account> [options] -- <command…>'
const OPTIONS = { ...BUDGET_OPTIONS, ...STORE_OPTIONS, label: { type: 'string' } } as const

/** @throws {UsageError} For an unknown option, or a missing account, `--` or command. */
export function parseRunArguments(args: string[]): RunArguments {
  const separatorIndex = args.indexOf('--')
  if (separatorIndex === -1) throw new UsageError(`run needs "--" before the command: ${SYNOPSIS}`)
  const { values, positionals } = parseArgs({
    args: args.slice(0, separatorIndex),
    allowPositionals: true,
    options: OPTIONS,
  })
  const [name, [command, ...commandArguments]] = [parseAccountName(positionals, 'run'), args.slice(separatorIndex + 1)]
  if (!command) throw new UsageError(`run needs a command after "--": ${SYNOPSIS}`)
  const label = parseLabelOption(values.label) ?? getDefaultLabel(process.cwd())
  return { name, budget: parseBudgetOptions(values), label, redis: values.redis, command, commandArguments }
}
