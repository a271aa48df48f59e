// Writes the plugin `plan-budget` with its host, in a directory that no later release changes or deletes.
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { createPluginFiles, type Files, writeFiles } from '../../src/adapters/interceptor/plugin-files.js'
import { DISABLE_HINT, HOST_FILE_NAME, SESSION_PLUGIN_NAME } from '../../src/adapters/interceptor/protocol.js'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import type { StoreReference } from '../../src/host/scopes.js'
import type { StoreLocation } from '../../src/host/store-types.js'
import { FIRST_CLI_WITH_INTERCEPTOR, needsEarlyStep } from './find-cli.js'

/** Runs also where the CLI does not load the plugin's module. A query with its own budget needs no module. */
const FALLBACK_COMMAND = `case "$AGENT_SDK_RATE_LIMITS_LOADED$AGENT_SDK_RATE_LIMITS_CLAIM" in 1*|budget*) exit 0;; esac
echo 'The plan budget cannot be enforced: its plugin needs Claude Code ${FIRST_CLI_WITH_INTERCEPTOR} or later, and a policy that allows mods. ${DISABLE_HINT}' >&2
exit 2`

export function hashFiles(files: Files): string {
  const hash = createHash('sha256')
  for (const [path, content] of Object.entries(files)) hash.update(`${path}\0`).update(content)
  return hash.digest('hex').slice(0, 16)
}

/** Returns the directory in `parent` that has exactly `files`. It is named by their hash, and appears atomically. */
export function ensureDirectory(parent: string, files: Files, mode?: number): string {
  const directory = join(parent, hashFiles(files))
  const isComplete = (): boolean => Object.keys(files).every((path) => existsSync(join(directory, path)))
  if (isComplete()) return directory
  mkdirSync(parent, { recursive: true, mode: 0o700 })
  const temporary = mkdtempSync(join(parent, 'new-'))
  try {
    writeFiles(temporary, files, mode)
    renameSync(temporary, directory)
  } catch {
    // Another process was first, or a cleaner has left part of the directory.
    if (!isComplete()) writeFiles(directory, files, mode)
  } finally {
    rmSync(temporary, { recursive: true, force: true })
  }
  return directory
}

export function createSessionPlugin(cliVersion: string | undefined, isInstalled: boolean): Files {
  const config = {
    mode: 'session',
    nodePath: process.execPath,
    isInstalled,
    registersStepEarly: needsEarlyStep(cliVersion),
  } as const
  const hooks = isInstalled
    ? { UserPromptSubmit: [{ hooks: [{ type: 'command', command: FALLBACK_COMMAND }] }] }
    : undefined
  const host = { [HOST_FILE_NAME]: readFileSync(join(PACKAGE_ROOT, 'dist', HOST_FILE_NAME)) }
  const manifest = { name: SESSION_PLUGIN_NAME, description: 'Keeps this session under a plan budget.' }
  const files = { ...createPluginFiles(manifest, config, hooks), ...host }
  // The CLI updates an installed plugin only if its version differs.
  return isInstalled
    ? { ...createPluginFiles({ ...manifest, version: hashFiles(files) }, config, hooks), ...host }
    : files
}

export function toStoreReference(location: StoreLocation, parent: string): StoreReference {
  if ('directory' in location) return location
  return {
    locationFile: join(
      ensureDirectory(parent, { 'store.json': JSON.stringify({ formatVersion: 1, ...location }) }),
      'store.json',
    ),
  }
}
