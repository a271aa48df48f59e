// Finds a Claude Code, for a refresh or for its plugin commands.
import { existsSync, mkdirSync, readFileSync, realpathSync, statSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import spawn from 'cross-spawn'
import which from 'which'
import { getStateDirectory } from '../../src/account/stores/file.js'
import { SDK_NAME } from '../../src/base/sdk-package.js'
import { isVersionAtLeast } from '../../src/base/version.js'
import { resolveProjectPackage } from '../../src/host/command-store.js'
import { hashText } from '../../src/sdk/refresher.js'

export const FIRST_CLI_WITH_INTERCEPTOR = '2.1.321'
const FIRST_CLI_WITH_LATE_HOOKS = '2.1.335'
const VERSION_TIMEOUT_MS = 10_000
const MIN_BINARY_BYTES = 1_000_000

export const isTooOld = (version: string | undefined): boolean =>
  version !== undefined && !isVersionAtLeast(version, FIRST_CLI_WITH_INTERCEPTOR)
export const needsEarlyStep = (version: string | undefined): boolean =>
  version !== undefined && !isVersionAtLeast(version, FIRST_CLI_WITH_LATE_HOOKS)

export const findOnPath = (command = 'claude'): string | undefined =>
  which.sync(command, { nothrow: true }) ?? undefined

/** Returns the command line of the CLI that the project's SDK brings. */
export function findSdkCli(): string[] | undefined {
  const entry = resolveProjectPackage(SDK_NAME, import.meta.url)
  if (!entry) return undefined
  const script = join(dirname(entry), 'cli.js')
  if (existsSync(script)) return [process.execPath, script]
  const name = `${SDK_NAME}-${process.platform}-${process.arch}`
  for (const binary of [`${name}/claude`, `${name}/claude.exe`, `${name}-musl/claude`]) {
    try {
      return [createRequire(entry).resolve(binary)]
    } catch {}
  }
  return undefined
}

/** The project's SDK, or else the `claude` on PATH. */
export function findCli(): string[] | undefined {
  const path = findSdkCli() ?? findOnPath()
  return path === undefined ? undefined : [path].flat()
}

/** Remembers the answer for each executable, because starting a CLI takes longer than the rest of `run`. */
export function readCliVersion([command = '', ...args]: readonly string[]): string | undefined {
  const executable = realpathSync(args[0] ?? command)
  const { size, mtimeMs } = statSync(executable)
  const file = join(getStateDirectory(), 'plugins', `version-${hashText(`${executable} ${size} ${mtimeMs}`)}`)
  if (existsSync(file)) return readFileSync(file, 'utf8') || undefined
  const { stdout } = spawn.sync(command, [...args, '--version'], {
    encoding: 'utf8',
    timeout: VERSION_TIMEOUT_MS,
    stdio: ['ignore', 'pipe', 'ignore'],
  })
  const [version] = /\d+\.\d+\.\d+/.exec(stdout ?? '') ?? []
  // A script can start another CLI tomorrow.
  if (version && size > MIN_BINARY_BYTES) {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    writeFileSync(file, version)
  }
  return version
}
