import { PassThrough } from 'node:stream'
import type { SharedAccount } from '../../src/account/shared-account.js'
import { UserError } from '../../src/base/errors.js'
import { SDK_NAME } from '../../src/base/sdk-package.js'
import { toPrintable } from '../../src/base/text.js'
import { createLibrary } from '../../src/library/create-library.js'
import type { Query } from '../../src/library/public-types.js'
import type { Fields } from '../../src/sdk/fields.js'
import type { RefreshResult } from '../../src/sdk/public-types.js'
import { importProjectPackage } from '../shared/resolve-package.js'

/** `isPermanent`: no later refresh can work for this login and SDK. */
export type RefreshFailure = { message: string; isPermanent: boolean }

const EXPLANATIONS: Record<(RefreshResult & { refreshed: false })['reason'], string> = {
  unsupported: 'this SDK cannot request usage; that needs 0.3.169 or later',
  unavailable:
    'this login cannot request usage; that needs a subscription login from "claude /login", not a token or an API key',
  closed: 'the CLI ended before it responded',
  failed: 'the usage endpoint failed',
  cached: 'the CLI repeated a cached response',
  'backing-off': 'the usage endpoint failed recently',
}

/**
 * Refreshes `account` for the current login, which costs no tokens.
 * @throws {UserError} If the account has the usage of another login.
 */
export async function refreshAccount(account: SharedAccount): Promise<RefreshFailure | undefined> {
  const { anchor, module } = await importProjectPackage<Fields>(SDK_NAME, 'Requesting usage')
  const { query } = createLibrary(module, anchor)
  let isOtherLogin = false
  account.onOtherLogin = () => {
    isOtherLogin = true
  }
  // The switch is for hosts whose code cannot be changed, and would disable this command.
  const env = { ...process.env, AGENT_SDK_RATE_LIMITS: '' }
  const options = { env, settingSources: [], persistSession: false, rateLimits: { snapshots: false, account } }
  const parameters = { prompt: new PassThrough({ objectMode: true }), options }
  const idleQuery = query(parameters) as Query
  const result = await idleQuery.sessionUsage.refresh()
  await idleQuery.return()
  if (isOtherLogin) {
    const name = toPrintable(account.name)
    throw new UserError(
      `The account "${name}" has the usage of another login, and was not changed. Use another name, or --forget first.`,
    )
  }
  if (result.refreshed) return undefined
  const retry = 'retryAt' in result ? ` Try again after ${result.retryAt}.` : ''
  return { message: `Nothing was refreshed: ${EXPLANATIONS[result.reason]}.${retry}`, isPermanent: !retry }
}
