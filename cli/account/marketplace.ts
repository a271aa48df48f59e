// The local marketplace through which Claude Code's own commands install the plugin.
import { cpSync, existsSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { basename, dirname, join, relative } from 'node:path'
import spawn from 'cross-spawn'
import { writeFiles } from '../../src/adapters/interceptor/plugin-files.js'
import { INSTALLED_PLUGIN_ID, MARKETPLACE_NAME, SESSION_PLUGIN_NAME } from '../../src/adapters/interceptor/protocol.js'
import { UserError } from '../../src/base/errors.js'
import { replaceFile } from '../../src/base/files.js'
import { getConfigDirectory, readSettings } from '../../src/host/claude-config.js'
import { ENABLED_FILE_NAME, getEnabledDirectory, type Scope } from '../../src/host/scopes.js'
import type { StoreLocation } from '../../src/host/store-types.js'
import { toRecord } from '../../src/sdk/fields.js'
import { createSessionPlugin, ensureDirectory, toStoreReference } from '../shared/session-plugin.js'

const COMMAND_TIMEOUT_MS = 60_000
const MARKETPLACE_FILE = '.claude-plugin/marketplace.json'

/** @throws {UserError} With the CLI's own words, if the command fails, as it does where a policy forbids it. */
function runPluginCommand([command = '', ...cliArguments]: readonly string[], ...args: string[]): void {
  const { status, stdout, stderr, error } = spawn.sync(command, [...cliArguments, 'plugin', ...args], {
    encoding: 'utf8',
    timeout: COMMAND_TIMEOUT_MS,
    stdio: ['ignore', 'pipe', 'pipe'],
  })
  if (status !== 0)
    throw new UserError(
      `"claude plugin ${args.join(' ')}" failed: ${stderr?.trim() || stdout?.trim() || error?.message}`,
    )
}

/** `isPluginOn` is undefined if the plugin is not installed. */
function readInstallation(): { hasMarketplace: boolean; isPluginOn: unknown } {
  const { extraKnownMarketplaces, enabledPlugins } = readSettings(
    join(getConfigDirectory(process.env), 'settings.json'),
  )
  return {
    hasMarketplace: MARKETPLACE_NAME in toRecord(extraKnownMarketplaces),
    isPluginOn: toRecord(enabledPlugins)[INSTALLED_PLUGIN_ID],
  }
}

/** Copies the package `name`, as `anchor` finds it, and its dependencies into `modulesDirectory`. */
function copyPackage(name: string, anchor: string, modulesDirectory: string, copied = new Set<string>()): void {
  const source = createRequire(anchor)
    .resolve.paths(name)
    ?.map((path) => join(path, name))
    .find(existsSync)
  if (!source || copied.has(name)) return
  copied.add(name)
  cpSync(source, join(modulesDirectory, name), { recursive: true, dereference: true })
  const manifest = realpathSync(join(source, 'package.json'))
  for (const dependency of Object.keys(toRecord(readSettings(manifest).dependencies)))
    copyPackage(dependency, manifest, modulesDirectory, copied)
}

/** The project that has the package `redis` can be deleted. */
function copyStoreClient(location: StoreLocation, directory: string): StoreLocation {
  if ('directory' in location) return location
  const modulesDirectory = join(directory, 'node_modules')
  copyPackage('redis', location.modulePath, modulesDirectory)
  return { ...location, modulePath: createRequire(join(directory, 'anchor')).resolve('redis') }
}

function replaceText(file: string, text: string): void {
  writeFiles(dirname(file), { [`${basename(file)}.new`]: text })
  replaceFile(`${file}.new`, file)
}

export function uninstallPlugin(cli: readonly string[]): void {
  const { hasMarketplace, isPluginOn } = readInstallation()
  if (isPluginOn !== undefined) runPluginCommand(cli, 'uninstall', INSTALLED_PLUGIN_ID)
  if (hasMarketplace) runPluginCommand(cli, 'marketplace', 'remove', MARKETPLACE_NAME)
  rmSync(getEnabledDirectory(process.env), { recursive: true, force: true })
}

export const isPluginPresent = (): boolean =>
  existsSync(getEnabledDirectory(process.env)) || readInstallation().isPluginOn !== undefined

/** Installs or updates the plugin. After a failure, what was installed before is still in place. */
export function installPlugin(
  cli: string[],
  cliVersion: string | undefined,
  scope: Omit<Scope, 'store'>,
  location: StoreLocation,
): void {
  const directory = getEnabledDirectory(process.env)
  const { hasMarketplace, isPluginOn } = readInstallation()
  const paths = [ENABLED_FILE_NAME, MARKETPLACE_FILE].map((path) => join(directory, path))
  const previous = paths.every(existsSync) ? paths.map((path) => [path, readFileSync(path)] as const) : undefined
  try {
    const source = `./${relative(directory, ensureDirectory(directory, createSessionPlugin(cliVersion, true)))}`
    const store = toStoreReference(copyStoreClient(location, directory), directory)
    replaceText(join(directory, ENABLED_FILE_NAME), JSON.stringify({ formatVersion: 1, ...scope, store }))
    const marketplace = {
      name: MARKETPLACE_NAME,
      owner: { name: 'agent-sdk-rate-limits' },
      plugins: [{ name: SESSION_PLUGIN_NAME, source }],
    }
    replaceText(join(directory, MARKETPLACE_FILE), JSON.stringify(marketplace))
    runPluginCommand(cli, 'marketplace', ...(hasMarketplace ? ['update', MARKETPLACE_NAME] : ['add', directory]))
    runPluginCommand(cli, isPluginOn === undefined ? 'install' : 'update', INSTALLED_PLUGIN_ID)
    if (isPluginOn === false) runPluginCommand(cli, 'enable', INSTALLED_PLUGIN_ID)
  } catch (error) {
    if (previous) for (const [path, content] of previous) writeFileSync(path, content)
    else uninstallPlugin(cli)
    throw error
  }
}
