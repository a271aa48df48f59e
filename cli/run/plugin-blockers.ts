// Finds why a Claude Code would not load the plugin.
import { delimiter, join } from 'node:path'
import { parseArgs } from 'node:util'
import { isEnabled } from '../../src/adapters/sdk-hooks/hook-options.js'
import { type Environment, getConfigDirectory, readSettings } from '../../src/host/claude-config.js'
import { toRecord } from '../../src/sdk/fields.js'
import { FIRST_CLI_WITH_INTERCEPTOR, isTooOld } from '../shared/find-cli.js'

/** `env` is absent where the system does not show it. */
export type Launch = { args: readonly string[]; env?: Environment; cwd: string; version?: string }
export type Blocker = { cause: string; fix: string }

export const PLUGIN_DIRECTORIES_VARIABLE = 'CLAUDE_CODE_PLUGIN_DIRS'
const OPTIONS = {
  bare: { type: 'boolean' },
  'safe-mode': { type: 'boolean' },
  settings: { type: 'string' },
  'setting-sources': { type: 'string' },
} as const

const parseFlags = (args: readonly string[]) => parseArgs({ args: [...args], options: OPTIONS, strict: false }).values

/** Returns the value that `read` finds in the settings of the highest precedence, and their name. */
function findSetting({ args, env = process.env, cwd }: Launch, read: (settings: Record<string, unknown>) => unknown) {
  const { settings, 'setting-sources': settingSources } = parseFlags(args)
  const paths = {
    local: join(cwd, '.claude/settings.local.json'),
    project: join(cwd, '.claude/settings.json'),
    user: join(getConfigDirectory(env), 'settings.json'),
  }
  const loaded = Object.entries(paths).filter(
    ([name]) => typeof settingSources !== 'string' || settingSources.includes(name),
  )
  return [
    ...(typeof settings === 'string' ? [['--settings', settings]] : []),
    ...loaded.map(([, path]) => [path, path]),
  ]
    .map(([source, path = '']) => ({ source, value: read(readSettings(path)) }))
    .find(({ value }) => value !== undefined)
}

/** Returns the settings that replace the variable through which `run` loads its plugin, if any do. */
export function findDirectoriesSetting(launch: Launch): string | undefined {
  return findSetting(launch, ({ env }) => toRecord(env)[PLUGIN_DIRECTORIES_VARIABLE])?.source
}

/** Returns what turns every plugin off, which `run` does not work around. */
export function findPluginBlocker(launch: Launch): Blocker | undefined {
  const { version, args, env } = launch
  if (isTooOld(version)) {
    const fix = `Update it to ${FIRST_CLI_WITH_INTERCEPTOR} or later, or the program's SDK to 0.3.321 or later`
    return { cause: `Claude Code ${version} has no hook around its requests`, fix }
  }
  const flags = parseFlags(args)
  const switchName =
    ['CLAUDE_CODE_SIMPLE', 'CLAUDE_CODE_SAFE_MODE'].find((name) => isEnabled(env?.[name])) ??
    ['--bare', '--safe-mode'].find((flag) => flags[flag.slice(2)])
  if (switchName) return { cause: `Claude Code loads no plugin under ${switchName}`, fix: 'Remove that' }
  const { source, value } = findSetting(launch, ({ disableAllHooks }) => disableAllHooks) ?? {}
  return value === true
    ? { cause: `Claude Code loads no plugin under disableAllHooks, which ${source} sets`, fix: 'Remove that setting' }
    : undefined
}

/** Returns why a session that loads plugins has not loaded the one in `pluginDirectory`. */
export function findLoadBlocker(launch: Launch, pluginDirectory: string): Blocker | undefined {
  if (launch.args.includes(pluginDirectory)) return undefined
  const source = findDirectoriesSetting(launch)
  const alternative = 'or run "agent-sdk-rate-limits enable"'
  if (source)
    return {
      cause: `${source} replaces ${PLUGIN_DIRECTORIES_VARIABLE}`,
      fix: `Set that variable in your shell instead, ${alternative}`,
    }
  if (!launch.env || launch.env[PLUGIN_DIRECTORIES_VARIABLE]?.split(delimiter).includes(pluginDirectory))
    return undefined
  if (pluginDirectory.includes(delimiter))
    return { cause: `the path ${pluginDirectory} has a "${delimiter}"`, fix: 'Move AGENT_SDK_RATE_LIMITS_HOME' }
  return { cause: `the program did not pass on ${PLUGIN_DIRECTORIES_VARIABLE}`, fix: 'Have it keep its environment' }
}
