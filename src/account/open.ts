import * as z from 'zod/mini'
import { createOptionsSchema, parseOptions } from '../base/schema.js'
import { toRecord } from '../sdk/fields.js'
import { DOCUMENT_SEPARATOR } from './documents.js'
import type { Account, AccountOptions } from './public-types.js'
import { SharedAccount } from './shared-account.js'
import { fileStore } from './stores/file.js'

const MAX_NAME_LENGTH = 10_000

const optionsSchema = createOptionsSchema({ store: z.optional(z.unknown()) })

export async function openSharedAccount(name: string, options: AccountOptions = {}): Promise<SharedAccount> {
  if (
    typeof name !== 'string' ||
    name.trim() === '' ||
    name.length > MAX_NAME_LENGTH ||
    name.includes(DOCUMENT_SEPARATOR)
  ) {
    throw new TypeError(
      `openAccount needs a name for the login, such as "work", of up to ${MAX_NAME_LENGTH} characters and without U+001F.`,
    )
  }
  parseOptions(optionsSchema, options, "openAccount's second argument")
  const { store = fileStore() } = options
  const missing = ['read', 'update', 'watch'].find((method) => typeof toRecord(store)[method] !== 'function')
  if (missing) throw new TypeError(`The store has no ${missing}(). Pass memoryStore(), redisStore(client) or your own.`)

  const account = new SharedAccount(name.normalize(), store)
  await Promise.all([account.replica.sync(), account.savedBudget.load()])
  if (!account.savedBudget.isCurrent()) await account.savedBudget.load()
  account.lastSeenRefreshAtMs = account.replica.record.pull.answeredAt ?? 0
  return account
}

/**
 * Opens the account of one login. Everyone who opens the same `name` shares its usage.
 * @throws {TypeError} For an invalid name or option. A store that fails only causes a warning.
 */
export const openAccount: (name: string, options?: AccountOptions) => Promise<Account> = openSharedAccount
