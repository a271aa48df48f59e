import { parseArgs } from 'node:util'
import { UserError } from '../../src/base/errors.js'
import { toPrintable } from '../../src/base/text.js'
import { getConfigDirectory } from '../../src/host/claude-config.js'
import { BUDGET_OPTIONS, parseBudgetOptions, parseLabelOption } from '../shared/budget-options.js'
import { FIRST_CLI_WITH_INTERCEPTOR, findOnPath, findSdkCli, isTooOld, readCliVersion } from '../shared/find-cli.js'
import {
  parseAccountName,
  quoteName,
  readAccountText,
  STORE_OPTIONS,
  withAccount,
  withStore,
} from '../shared/store-options.js'
import { requireOutsideEnabledTool, requireOutsideLimitedTool } from '../shared/tool-guard.js'
import { applyBudgetChanges, describeSavedBudget, saveBudget } from './budget.js'
import { installPlugin, isPluginPresent, uninstallPlugin } from './marketplace.js'

const OPTIONS = { ...BUDGET_OPTIONS, ...STORE_OPTIONS, label: { type: 'string' } } as const

/** The user's own Claude Code comes first, because its sessions are the ones to hold. */
function requireCli(): string[] {
  const cli = findOnPath() ?? findSdkCli()
  if (!cli) throw new UserError('Claude Code was not found: there is no "claude" on PATH, and no SDK in this project.')
  return [cli].flat()
}

export async function runEnableCommand(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({ args, allowPositionals: true, options: OPTIONS })
  const [name, changes, label] = [
    parseAccountName(positionals, 'enable'),
    parseBudgetOptions(values),
    parseLabelOption(values.label),
  ]
  requireOutsideEnabledTool()
  const cli = requireCli()
  const version = readCliVersion(cli)
  if (isTooOld(version))
    throw new UserError(
      `Claude Code ${version} cannot enforce a budget. Update it to ${FIRST_CLI_WITH_INTERCEPTOR} or later.`,
    )
  return withStore(values, async (commandStore) => {
    requireOutsideLimitedTool({ name, store: commandStore.store })
    if ((await readAccountText(commandStore, name, true)) === undefined) applyBudgetChanges(undefined, changes)
    return withAccount(commandStore, name, async (account) => {
      // Whatever can be checked is checked before anything is installed. This write shows that the store takes one.
      applyBudgetChanges(account.getSavedBudget(), changes)
      await saveBudget(account, (readSaved) => readSaved())
      installPlugin(cli, version, { account: name, cli, label }, commandStore.location)
      await saveBudget(account, (readSaved) => applyBudgetChanges(readSaved(), changes))
      console.log(
        `Every new Claude Code session that uses ${toPrintable(getConfigDirectory(process.env))} is now on the account ${quoteName(name)}.`,
      )
      console.log(
        `${describeSavedBudget(account)}\nIn a session, /plan-budget shows it. "agent-sdk-rate-limits disable" turns it off.`,
      )
      return 0
    })
  })
}

export function runDisableCommand(args: string[]): number {
  parseArgs({ args, options: {} })
  requireOutsideEnabledTool()
  const wasPresent = isPluginPresent()
  if (wasPresent) uninstallPlugin(requireCli())
  const directory = toPrintable(getConfigDirectory(process.env))
  console.log(
    wasPresent
      ? `New sessions that use ${directory} have no budget. The account and its saved budget stay.`
      : `No budget is enabled in ${directory}.`,
  )
  return 0
}
