// The budgets that apply to a session: those of the `run` commands above it, and the one that is enabled.
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { requireKnownFormat } from '../account/documents.js'
import type { AccountStore } from '../account/public-types.js'
import { getStoreDirectory } from '../account/stores/file.js'
import { INSTALLED_PLUGIN_ID, SESSION_PLUGIN_NAME } from '../adapters/interceptor/protocol.js'
import { isProcessAlive } from '../base/process.js'
import type { Budget } from '../limits/budget-types.js'
import { toRecord } from '../sdk/fields.js'
import { hashText } from '../sdk/refresher.js'
import { type Environment, getConfigDirectory, readSettings } from './claude-config.js'

/** A Redis URL can have a password, so it is in a private file, with the rest of its `StoreLocation`. */
export type StoreReference = { directory: string } | { locationFile: string }

/** `cli` is the command that starts a Claude Code for a refresh. */
export type Scope = { account: string; store: StoreReference; cli?: string[]; label?: string }

export type RunScope = Scope & {
  id: string
  pid: number
  /** Where the sessions report to `run`, while it is alive. */
  directory: string
  budget: Budget
  /** Whether `run` was started by a session's tool, which must not replace that session's enabled budget. */
  isInTool: boolean
}

export const SCOPES_VARIABLE = 'AGENT_SDK_RATE_LIMITS_SCOPES'
/** Set by a query of the library on the enabled account: `budget` or `account`, a space, and the account's key. */
export const CLAIM_VARIABLE = 'AGENT_SDK_RATE_LIMITS_CLAIM'
/** Set by a query of the library that has an account and a budget: the account's key. */
export const LIMITED_VARIABLE = 'AGENT_SDK_RATE_LIMITS_LIMITED'
export const ENABLED_FILE_NAME = 'enabled.json'

const createKey = (name: string, directory: string | undefined): string =>
  hashText(JSON.stringify([name.normalize(), directory ?? 'remote']))

/** Equal for one name in one store. All remote stores count as one. */
export const getScopeKey = ({ account, store }: Scope): string =>
  createKey(account, 'directory' in store ? store.directory : undefined)

/** A store with its own clock is remote. Returns undefined for one that no command can open. */
export function getAccountKey({ name, store }: { name: string; store: AccountStore }): string | undefined {
  return store.now || getStoreDirectory(store) ? createKey(name, getStoreDirectory(store)) : undefined
}

/** Outermost first. Returns undefined if no `run` has set the variable. */
export function readRunScopes(env: Environment): RunScope[] | undefined {
  if (!env[SCOPES_VARIABLE]) return undefined
  const { formatVersion, runs } = JSON.parse(env[SCOPES_VARIABLE])
  requireKnownFormat(formatVersion, SCOPES_VARIABLE)
  return runs
}

export const toScopesVariable = (runs: readonly RunScope[]): Environment => ({
  [SCOPES_VARIABLE]: JSON.stringify({ formatVersion: 1, runs }),
})

export const isRunAlive = ({ pid, directory }: RunScope): boolean => isProcessAlive(pid) && existsSync(directory)

/** The marketplace that `enable` writes. It is in Claude Code's own directory, so each of those has its own. */
export const getEnabledDirectory = (env: Environment): string => join(getConfigDirectory(env), SESSION_PLUGIN_NAME)

export function readScopeFile(file: string): Scope {
  const { formatVersion, ...scope } = JSON.parse(readFileSync(file, 'utf8'))
  requireKnownFormat(formatVersion, file)
  return scope
}

/** Returns the budget that `enable` has set, unless the user has turned its plugin off since. */
export function readEnabledScope(env: Environment): Scope | undefined {
  const file = join(getEnabledDirectory(env), ENABLED_FILE_NAME)
  if (!existsSync(file)) return undefined
  const { enabledPlugins } = readSettings(join(getConfigDirectory(env), 'settings.json'))
  return toRecord(enabledPlugins)[INSTALLED_PLUGIN_ID] === true ? readScopeFile(file) : undefined
}

/** Whether this process is in a tool of a session that the account's saved budget limits. */
export function isInLimitedTool(env: Environment, key: string | undefined): boolean {
  const scopes = [...(readRunScopes(env) ?? []), readEnabledScope(env) ?? []].flat()
  return (
    Boolean(env.CLAUDECODE) && (env[LIMITED_VARIABLE] === key || scopes.some((scope) => getScopeKey(scope) === key))
  )
}
