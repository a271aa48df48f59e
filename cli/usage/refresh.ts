import { AccountClient } from '../../src/account/client.js'
import type { SharedAccount } from '../../src/account/shared-account.js'
import { UserError } from '../../src/base/errors.js'
import { SDK_NAME } from '../../src/base/sdk-package.js'
import { readStoredLogin } from '../../src/host/claude-config.js'
import { createCliRefresh } from '../../src/host/cli-refresh.js'
import type { RefreshResult } from '../../src/sdk/public-types.js'
import { findCli } from '../shared/find-cli.js'
import { quoteName } from '../shared/store-options.js'

/** `isPermanent`: no later refresh can work for this login and CLI. */
export type RefreshFailure = { message: string; isPermanent: boolean }

const EXPLANATIONS: Record<(RefreshResult & { refreshed: false })['reason'], string> = {
  unsupported: 'this Claude Code cannot request usage; that needs 2.1.169 (SDK 0.3.169) or later',
  unavailable:
    'this login cannot request usage; that needs a subscription login from "claude /login", not a token or an API key',
  closed: 'the CLI ended before it responded',
  failed: 'the usage endpoint failed',
  cached: 'the CLI repeated a cached response',
  'backing-off': 'the usage endpoint failed recently',
}

/**
 * Refreshes `account` for the current login, which costs no tokens.
 * @throws {UserError} If there is no Claude Code, or the account has the usage of another login.
 */
export async function refreshAccount(account: SharedAccount): Promise<RefreshFailure | undefined> {
  const cli = findCli()
  if (!cli)
    throw new UserError(`Requesting usage needs "claude" on PATH, or the package "${SDK_NAME}" in this project.`)
  let isOtherLogin = false
  account.onOtherLogin = () => {
    isOtherLogin = true
  }
  const client = new AccountClient(account)
  // Another process's recent refresh is accepted without starting a CLI, which would name the login.
  if (!('CLAUDE_CODE_OAUTH_TOKEN' in process.env)) client.identifyLogin(readStoredLogin(process.env))
  const result = isOtherLogin ? undefined : await createCliRefresh(client, cli)()
  await client.close()
  if (!result || isOtherLogin) {
    throw new UserError(
      `The account ${quoteName(account.name)} has the usage of another login, and was not changed. Use another name, or --forget first.`,
    )
  }
  if (result.refreshed) return undefined
  const retry = 'retryAt' in result ? ` Try again after ${result.retryAt}.` : ''
  return { message: `Nothing was refreshed: ${EXPLANATIONS[result.reason]}.${retry}`, isPermanent: !retry }
}
