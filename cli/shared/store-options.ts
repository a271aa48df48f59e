// The store and the account that a command works on.
import { DOCUMENT_SEPARATOR } from '../../src/account/documents.js'
import { openSharedAccount } from '../../src/account/open.js'
import type { SharedAccount } from '../../src/account/shared-account.js'
import { getStateDirectory } from '../../src/account/stores/file.js'
import { getErrorMessage, UsageError, UserError } from '../../src/base/errors.js'
import { toPrintable } from '../../src/base/text.js'
import { connectStore, locateRedis } from '../../src/host/command-store.js'
import type { CommandStore } from '../../src/host/store-types.js'

export const STORE_OPTIONS = { redis: { type: 'string' } } as const

export const quoteName = (name: string): string => `"${toPrintable(name)}"`
export const printNotice = (text: string): void => console.error(`agent-sdk-rate-limits: ${toPrintable(text)}`)

/** Calls `work` with the store that `--redis` or the environment selects, and closes it. */
export async function withStore<Result>(
  { redis }: { redis?: string },
  work: (store: CommandStore) => Promise<Result>,
): Promise<Result> {
  const url = redis ?? (process.env.AGENT_SDK_RATE_LIMITS_REDIS_URL || undefined)
  const commandStore = await connectStore(
    url === undefined ? { directory: getStateDirectory() } : locateRedis(url, import.meta.url),
  )
  try {
    return await work(commandStore)
  } finally {
    commandStore.close()
  }
}

export async function listAccountNames({ listNames }: CommandStore): Promise<string[]> {
  return (await listNames()).filter((name) => !name.includes(DOCUMENT_SEPARATOR))
}

/** @throws {UsageError} Unless there is exactly one name. */
export function parseAccountName([name, ...extra]: string[], command: string): string {
  if (name?.trim() && extra.length === 0) return name
  throw new UsageError(`${command} takes one account name. See "agent-sdk-rate-limits ${command} --help".`)
}

/**
 * Returns the account's stored text. A misspelled name must not pass for an account with room, so a new one is an
 * error or, with `creates`, a notice that names the others.
 */
export async function readAccountText(
  commandStore: CommandStore,
  name: string,
  creates: boolean,
): Promise<string | undefined> {
  const text = await commandStore.store.read(name.normalize()).catch((error: unknown) => {
    throw new UserError(`The account ${quoteName(name)} cannot be read: ${getErrorMessage(error)}.`)
  })
  if (text !== undefined) return text
  // A Redis user need not have the permission to list keys.
  const names = (await listAccountNames(commandStore).catch(() => [])).map(quoteName).join(', ')
  if (!creates || name.trim() === '') {
    throw new UsageError(
      `There is no account ${quoteName(name)}. ${names ? `There are: ${names}.` : 'There are none yet.'} enable, run, openAccount() or usage --refresh creates one.`,
    )
  }
  if (names)
    printNotice(
      `The account ${quoteName(name)} is new. There are also: ${names}. "usage <account> --remove" deletes one.`,
    )
  return undefined
}

/** Calls `work` with the opened account, and closes it. */
export async function withAccount<Result>(
  { store }: Pick<CommandStore, 'store'>,
  name: string,
  work: (account: SharedAccount) => Promise<Result>,
): Promise<Result> {
  const account = await openSharedAccount(name, { store }).catch((error: unknown) => {
    throw new UsageError(getErrorMessage(error).replace('openAccount', 'An account'))
  })
  try {
    return await work(account)
  } finally {
    await account.close()
  }
}
