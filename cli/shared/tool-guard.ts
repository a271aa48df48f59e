import type { AccountStore } from '../../src/account/public-types.js'
import { UserError } from '../../src/base/errors.js'
import { getAccountKey, isInLimitedTool, readEnabledScope } from '../../src/host/scopes.js'

const MESSAGE =
  'This runs in a tool of a session that the budget limits, and an agent does not lift its own limit. Use another terminal.'

/** @throws {UserError} In a tool of a session that this account's budget limits. */
export function requireOutsideLimitedTool(account: { name: string; store: AccountStore }): void {
  if (isInLimitedTool(process.env, getAccountKey(account))) throw new UserError(MESSAGE)
}

/** @throws {UserError} In a tool of an enabled session. */
export function requireOutsideEnabledTool(): void {
  if (process.env.CLAUDECODE && readEnabledScope(process.env)) throw new UserError(MESSAGE)
}
