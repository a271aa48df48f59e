// How a query shares its CLI with the plugin of `run` or `enable`, so that each request is reserved and recorded once.
import type { Environment } from '../host/claude-config.js'
import {
  CLAIM_VARIABLE,
  getAccountKey,
  getScopeKey,
  isRunAlive,
  LIMITED_VARIABLE,
  readEnabledScope,
  readRunScopes,
  toScopesVariable,
} from '../host/scopes.js'
import type { QueryOptions } from './query-options.js'

export type PluginSharing = {
  /** Whether that plugin is in the CLI, and so manages its request timeout. */
  isShared: boolean
  /** Whether a `run` on the same account reserves and records the query's requests. */
  isObserver: boolean
  /** To add to the CLI's environment. */
  variables?: Environment
}

export function planPluginSharing(
  { account, budget }: QueryOptions,
  env: Environment,
  settingSources: unknown,
): PluginSharing {
  const key = account && getAccountKey(account)
  const inheritedRuns = readRunScopes(env) ?? []
  // A terminal multiplexer can keep the environment of a `run` long after it has ended.
  const runs = budget ? inheritedRuns.filter(isRunAlive) : inheritedRuns
  // The plugin of `run` enforces the enabled budget too.
  const loadsPlugin = inheritedRuns.length > 0 || !Array.isArray(settingSources) || settingSources.includes('user')
  const enabled = loadsPlugin ? readEnabledScope(env) : undefined
  const isClaimed = enabled !== undefined && getScopeKey(enabled) === key
  const variables = {
    ...(runs.length < inheritedRuns.length && toScopesVariable(runs)),
    ...(isClaimed && { [CLAIM_VARIABLE]: `${budget ? 'budget' : 'account'} ${key}` }),
    ...(budget && key && { [LIMITED_VARIABLE]: key }),
  }
  return {
    isShared: runs.length > 0 || (enabled !== undefined && !(isClaimed && budget)),
    isObserver: runs.some((run) => getScopeKey(run) === key),
    variables: Object.keys(variables).length > 0 ? variables : undefined,
  }
}
