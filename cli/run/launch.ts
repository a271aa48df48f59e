// The command line and environment that load the plugin into every Claude Code beneath `run`.
import { basename, delimiter, dirname, join } from 'node:path'
import { getStateDirectory } from '../../src/account/stores/file.js'
import { WAIT_ENVIRONMENT } from '../../src/adapters/sdk-hooks/hook-options.js'
import { UsageError } from '../../src/base/errors.js'
import { isRunAlive, type RunScope, readRunScopes, toScopesVariable } from '../../src/host/scopes.js'
import { findCli, findOnPath, readCliVersion } from '../shared/find-cli.js'
import { createSessionPlugin, ensureDirectory } from '../shared/session-plugin.js'
import type { RunArguments } from './arguments.js'
import { findDirectoriesSetting, findPluginBlocker, PLUGIN_DIRECTORIES_VARIABLE } from './plugin-blockers.js'

/** `cli` can refresh the account. `isClaude`: the command is itself a Claude Code. */
export type Target = { cli?: string[]; version?: string; isClaude: boolean }

const BACKGROUND_FLAGS = ['--bg', '--background']

export const getPluginsDirectory = (): string => join(getStateDirectory(), 'plugins')
const quoteForShell = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`

/** @throws {UsageError} If the command is a Claude Code that would run without the budget. */
export function inspectCommand({ command, commandArguments }: RunArguments): Target {
  const isClaude = /^claude(\.exe|\.cmd)?$/i.test(basename(command))
  const path = findOnPath(isClaude ? command : undefined)
  const cli = isClaude && path ? [path] : findCli()
  // A script most likely starts the `claude` on PATH, and a program its own SDK.
  const likelyCli = path ? [path] : cli
  const version = likelyCli && readCliVersion(likelyCli)
  const launch = { env: process.env, cwd: process.cwd(), args: commandArguments, version }
  const blocker = findPluginBlocker(isClaude ? launch : { ...launch, args: ['--setting-sources='], version: undefined })
  if (blocker) throw new UsageError(`The budget cannot be enforced: ${blocker.cause}. ${blocker.fix}.`)
  if (isClaude && commandArguments.some((argument) => BACKGROUND_FLAGS.includes(argument))) {
    throw new UsageError('A background session is not beneath run. "agent-sdk-rate-limits enable" holds those too.')
  }
  return { cli: 'CLAUDE_CODE_OAUTH_TOKEN' in process.env ? undefined : cli, version, isClaude }
}

/** Returns a directory for PATH with a `claude` that adds the plugin by a flag. */
function createShimDirectory(pluginDirectory: string): string | undefined {
  const path = process.platform === 'win32' || pluginDirectory.includes(delimiter) ? undefined : findOnPath()
  if (!path) return undefined
  const script = `#!/bin/sh\nexec ${quoteForShell(path)} --plugin-dir ${quoteForShell(pluginDirectory)} "$@"\n`
  return ensureDirectory(getPluginsDirectory(), { claude: script }, 0o700)
}

export function prepareLaunch(
  { commandArguments }: RunArguments,
  { version, isClaude }: Target,
  scope: RunScope,
  waits: boolean,
) {
  const pluginDirectory = ensureDirectory(getPluginsDirectory(), createSessionPlugin(version, false))
  const launch = { env: process.env, cwd: process.cwd(), args: isClaude ? commandArguments : [] }
  const needsFlag = pluginDirectory.includes(delimiter) || findDirectoriesSetting(launch) !== undefined
  const shimDirectory = needsFlag ? createShimDirectory(pluginDirectory) : undefined
  // One plugin serves every `run` above the session.
  const otherDirectories = (process.env[PLUGIN_DIRECTORIES_VARIABLE] ?? '')
    .split(delimiter)
    .filter((path) => path && dirname(path) !== getPluginsDirectory())
  const env = {
    ...process.env,
    ...(waits && WAIT_ENVIRONMENT),
    ...(shimDirectory && { PATH: shimDirectory + delimiter + process.env.PATH }),
    // A terminal multiplexer can keep the environment of a `run` long after it has ended.
    ...toScopesVariable([...(readRunScopes(process.env) ?? []).filter(isRunAlive), scope]),
    [PLUGIN_DIRECTORIES_VARIABLE]: [pluginDirectory, ...otherDirectories].join(delimiter),
    // The background daemon would start sessions without the plugin.
    CLAUDE_CODE_DISABLE_AGENT_VIEW: '1',
  }
  return {
    pluginDirectory,
    env,
    args: isClaude && needsFlag ? ['--plugin-dir', pluginDirectory, ...commandArguments] : commandArguments,
  }
}
