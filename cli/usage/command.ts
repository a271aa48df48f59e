import { once } from 'node:events'
import { openSharedAccount } from '../../src/account/open.js'
import { parseRecord } from '../../src/account/record.js'
import type { SharedAccount } from '../../src/account/shared-account.js'
import { memoryStore } from '../../src/account/stores/memory.js'
import { getErrorMessage, UsageError, UserError } from '../../src/base/errors.js'
import { toPrintable } from '../../src/base/text.js'
import { listUnobservedWindows } from '../../src/usage/budget.js'
import { parseBudget } from '../../src/usage/parse-budget.js'
import { EXIT_SPENT } from '../shared/budget-options.js'
import type { CommandStore } from '../shared/command-store.js'
import { openStore } from '../shared/store-options.js'
import { parseUsageArguments, type UsageArguments } from './arguments.js'
import { detectTerminal } from './layout.js'
import { renderJson, renderLine, renderText } from './render.js'
import { createView } from './view.js'

const REDRAW_MS = 1000
const CLEAR_SCREEN = '\u001b[H\u001b[J'

/** Neither a misspelled name nor a record that cannot be read may pass for an account with room. */
async function requireReadable(
  name: string,
  { store, listNames }: CommandStore,
  { values }: UsageArguments,
): Promise<void> {
  const replacesRecord = values.refresh || values['status-line']
  try {
    const text = await store.read(name.normalize())
    if (text !== undefined && !parseRecord(text) && !replacesRecord && !values.forget) {
      throw new Error('the stored record is corrupt. The next query, --refresh or --forget replaces it')
    }
    if (text !== undefined || (replacesRecord && name.trim() !== '')) return
  } catch (error) {
    throw new UserError(`The account "${toPrintable(name)}" cannot be read: ${getErrorMessage(error)}.`)
  }
  const names = (await listNames()).map((stored) => `"${toPrintable(stored)}"`)
  const known = names.length > 0 ? `There are: ${names.join(', ')}.` : 'There are none yet.'
  throw new UsageError(
    `There is no account "${toPrintable(name)}". ${known} openAccount(), run or --refresh creates one.`,
  )
}

async function watchAccount(account: SharedAccount, draw: () => void): Promise<void> {
  // Loaded on demand, because every status line would pay for one more file.
  const signal = (await import('../interrupt-signal.js')).createInterruptSignal()
  account.onChange(draw)
  // This timer also keeps the process alive. Only a terminal needs its countdowns redrawn.
  const timer = setInterval(() => process.stdout.isTTY && draw(), REDRAW_MS)
  process.stdout.on('error', () => process.exit(0))
  draw()
  if (!signal.aborted) await once(signal, 'abort')
  clearInterval(timer)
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
  const render = (): string => {
    const view = createView(account, budget, values['by-label'] === true)
    if (values.json) return renderJson(view)
    return values.oneline || values['status-line'] ? renderLine(view) : renderText(view, detectTerminal())
  }
  const failure =
    name === undefined || values.refresh ? await (await import('./refresh.js')).refreshAccount(account) : undefined
  if (failure && ((budget && failure.isPermanent) || account.current().plan.state === 'unknown'))
    throw new UserError(failure.message)
  if (failure) console.error(`${failure.message} This is the stored usage.`)
  if (values.watch) {
    const clearsScreen = process.stdout.isTTY && !values.json
    await watchAccount(account, () => console.log(clearsScreen ? CLEAR_SCREEN + render() : render()))
    return 0
  }
  if (budget && values.wait && account.check(budget).state === 'spent') {
    if (!values.json) console.error(`${render()}\nWaiting.`)
    await account.waitForBudget(budget)
  }
  process.stdout.write(`${render()}\n`)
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
  const account = await openSharedAccount(name ?? 'current login', {
    store: name === undefined ? memoryStore() : commandStore.store,
  })
  try {
    if (input) statusLine?.recordStatusLine(account, input)
    return await (values.forget ? forgetAccount(account) : showAccount(account, parsed))
  } finally {
    await account.close()
  }
}

export async function runUsageCommand(args: string[]): Promise<number> {
  const parsed = parseUsageArguments(args)
  const commandStore = await openStore(parsed.values)
  try {
    if (!parsed.values.list) return await runOnAccount(commandStore, parsed)
    const names = await commandStore.listNames()
    if (parsed.values.json || names.length > 0)
      console.log(parsed.values.json ? JSON.stringify(names) : names.map(toPrintable).join('\n'))
    return 0
  } finally {
    commandStore.close()
  }
}
