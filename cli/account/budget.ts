import { parseArgs } from 'node:util'
import type { SharedAccount } from '../../src/account/shared-account.js'
import { getErrorMessage, UsageError, UserError } from '../../src/base/errors.js'
import { mergeBudgets } from '../../src/budget/effective-budget.js'
import type { Budget } from '../../src/limits/budget-types.js'
import {
  BUDGET_OPTIONS,
  formatBudgetOptions,
  parseBudgetOptions,
  requireConsistentBudget,
} from '../shared/budget-options.js'
import {
  parseAccountName,
  quoteName,
  readAccountText,
  STORE_OPTIONS,
  withAccount,
  withStore,
} from '../shared/store-options.js'
import { requireOutsideLimitedTool } from '../shared/tool-guard.js'

const OPTIONS = { ...BUDGET_OPTIONS, ...STORE_OPTIONS, clear: { type: 'boolean' }, json: { type: 'boolean' } } as const

/** @throws {UsageError} If the result is inconsistent. A limit that `--no-` has emptied is left out. */
export function applyBudgetChanges(saved: Budget | undefined, changes: Budget): Budget {
  const budget = mergeBudgets(saved, changes)
  requireConsistentBudget(budget, changes)
  return Object.fromEntries(Object.entries(budget).filter(([, value]) => JSON.stringify(value) !== '{}'))
}

export async function saveBudget(
  account: SharedAccount,
  change: Parameters<SharedAccount['savedBudget']['save']>[0],
): Promise<void> {
  await account.savedBudget.save(change).catch((error: unknown) => {
    if (error instanceof UserError) throw error
    throw new UserError(
      `The budget of ${quoteName(account.name)} was not changed: ${getErrorMessage(error)}. --clear replaces one that is corrupt.`,
    )
  })
}

export function describeSavedBudget(account: SharedAccount): string {
  const options = formatBudgetOptions(account.getSavedBudget() ?? {})
  return `The budget of ${quoteName(account.name)}: ${options.join(' ') || 'the defaults, a limit of 100% and no paid overage'}`
}

export async function runBudgetCommand(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({ args, allowPositionals: true, options: OPTIONS })
  const [name, changes] = [parseAccountName(positionals, 'budget'), parseBudgetOptions(values)]
  const hasChanges = Object.keys(changes).length > 0
  if (values.clear && hasChanges) throw new UsageError('--clear takes no budget option.')
  return withStore(values, async (commandStore) => {
    if (hasChanges || values.clear) requireOutsideLimitedTool({ name, store: commandStore.store })
    // A new account has no saved fields that could make the changes consistent.
    if ((await readAccountText(commandStore, name, hasChanges)) === undefined) applyBudgetChanges(undefined, changes)
    return withAccount(commandStore, name, async (account) => {
      if (hasChanges || values.clear)
        await saveBudget(account, (readSaved) => (values.clear ? undefined : applyBudgetChanges(readSaved(), changes)))
      console.log(
        values.json ? JSON.stringify({ budget: account.getSavedBudget() ?? null }) : describeSavedBudget(account),
      )
      return 0
    })
  })
}
