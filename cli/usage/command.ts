import { DOCUMENT_TYPES, getDocumentName } from '../../src/account/documents.js'
import { parseRecord } from '../../src/account/record.js'
import type { SharedAccount } from '../../src/account/shared-account.js'
import { memoryStore } from '../../src/account/stores/memory.js'
import { getErrorMessage, UserError } from '../../src/base/errors.js'
import { toPrintable } from '../../src/base/text.js'
import type { CommandStore } from '../../src/host/store-types.js'
import { listUnobservedWindows } from '../../src/limits/evaluate.js'
import { parseBudget } from '../../src/limits/parse-budget.js'
import { EXIT_SPENT } from '../shared/budget-options.js'
import { detectTerminal } from '../shared/layout.js'
import { listAccountNames, quoteName, readAccountText, withAccount, withStore } from '../shared/store-options.js'
import { parseUsageArguments, type UsageArguments } from './arguments.js'
import { renderJson, renderLine, renderText } from './render.js'
import { countLiveRuns, createView } from './view.js'

/** A record that cannot be read must not pass for an account with room. */
async function requireReadable(name: string, commandStore: CommandStore, { values }: UsageArguments): Promise<void> {
  const replacesRecord = Boolean(values.refresh || values['status-line'])
  const text = await readAccountText(commandStore, name, replacesRecord)
  try {
    if (text === undefined || parseRecord(text) || replacesRecord || values.forget || values.remove) return
    throw new Error('the stored record is corrupt. The next query, --refresh or --forget replaces it')
  } catch (error) {
    throw new UserError(`The account ${quoteName(name)} cannot be read: ${getErrorMessage(error)}.`)
  }
}

async function removeAccount({ remove }: CommandStore, name: string): Promise<number> {
  // The record is last, so that the name stays known if this fails.
  for (const stored of [...DOCUMENT_TYPES.map((type) => getDocumentName(name, type)), name]) {
    await remove(stored.normalize()).catch((error: unknown) => {
      throw new UserError(`The account ${quoteName(name)} could not be deleted: ${getErrorMessage(error)}.`)
    })
  }
  console.error(`Deleted the account ${quoteName(name)}.`)
  return 0
}

async function forgetAccount(account: SharedAccount): Promise<number> {
  await account.forget()
  await account.close()
  // An account only warns of a store that fails, but a command must report that it did nothing.
  const stored = parseRecord((await account.store.read(account.name)) ?? '')
  if (!stored || stored.since < account.replica.record.since) throw new UserError('The usage could not be deleted.')
  console.error(`Deleted the usage of "${toPrintable(account.name)}".`)
  return 0
}

async function showAccount(account: SharedAccount, { name, values, budget }: UsageArguments): Promise<number> {
  const render = async (): Promise<string> => {
    const view = createView(account, budget, values['by-label'] === true)
    if (values.oneline || values['status-line']) return renderLine(view)
    view.runCounts = await countLiveRuns(account)
    return values.json ? renderJson(view) : renderText(view, detectTerminal())
  }
  const failure =
    name === undefined || values.refresh ? await (await import('./refresh.js')).refreshAccount(account) : undefined
  if (failure && ((budget && failure.isPermanent) || account.current().plan.state === 'unknown'))
    throw new UserError(failure.message)
  if (failure) console.error(`${failure.message} This is the stored usage.`)
  if (values.watch) {
    const { watchOutput } = await import('../shared/watch.js')
    await watchOutput({ isJson: values.json === true, render, onChange: (listener) => account.onChange(listener) })
    return 0
  }
  if (budget && values.wait && account.check(budget).state === 'spent') {
    if (!values.json) console.error(`${await render()}\nWaiting.`)
    await account.waitForBudget(budget)
  }
  process.stdout.write(`${await render()}\n`)
  // Claude Code hides the output of a status line that fails.
  if (!budget || values['status-line']) return 0
  if (account.check(budget).state === 'spent') return EXIT_SPENT
  const unobserved = listUnobservedWindows(account.getView(), parseBudget(budget))
  const reason =
    account.replica.failure?.reason ??
    (unobserved.length > 0 && `the account has never had a reading of ${unobserved.join(' or ')}`)
  if (reason) throw new UserError(`The budget cannot be evaluated: ${reason}.`)
  return 0
}

async function runOnAccount(commandStore: CommandStore, parsed: UsageArguments): Promise<number> {
  const { name, values } = parsed
  const statusLine = values['status-line'] ? await import('./status-line.js') : undefined
  const input = await statusLine?.readStatusLine()
  if (name !== undefined) await requireReadable(name, commandStore, parsed)
  if (name !== undefined && (values.remove || values.forget)) {
    const { requireOutsideLimitedTool } = await import('../shared/tool-guard.js')
    requireOutsideLimitedTool({ name, store: commandStore.store })
    if (values.remove) return removeAccount(commandStore, name)
  }
  return withAccount(
    name === undefined ? { store: memoryStore() } : commandStore,
    name ?? 'current login',
    (account) => {
      if (input) statusLine?.recordStatusLine(account, input)
      return values.forget ? forgetAccount(account) : showAccount(account, parsed)
    },
  )
}

export function runUsageCommand(args: string[]): Promise<number> {
  const parsed = parseUsageArguments(args)
  return withStore(parsed.values, async (commandStore) => {
    if (!parsed.values.list) return runOnAccount(commandStore, parsed)
    const names = await listAccountNames(commandStore)
    if (parsed.values.json || names.length > 0)
      console.log(parsed.values.json ? JSON.stringify(names) : names.map(toPrintable).join('\n'))
    return 0
  })
}
