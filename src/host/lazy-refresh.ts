import type { AccountClient } from '../account/client.js'
import { readStoredLogin } from './claude-config.js'

/** Returns the controller's `refresh`. Only a stored login can refresh, so no CLI is started for any other. */
export function createLazyRefresh(
  client: AccountClient,
  cli: readonly string[] | undefined,
): (maxAgeMs: number) => Promise<void> {
  let refresh: ((maxAgeMs: number) => Promise<unknown>) | undefined
  return async (maxAgeMs) => {
    if (!cli || !readStoredLogin(process.env)) return
    refresh ??= (await import('./cli-refresh.js')).createCliRefresh(client, cli)
    await refresh(maxAgeMs)
  }
}
