import { cpSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { basename, dirname, join } from 'node:path'
import semver from 'semver'
import { x } from 'tinyexec'
import { getDefaultCache } from '../base/cache-directory.js'
import { UsageError, UserError } from '../base/errors.js'
import { SDK_NAME } from '../base/sdk-package.js'
import { describeUnsupportedVersion, findRange } from './catalog.js'
import { readSdkCopy, type SdkCopy } from './find-copies.js'
import { patchCopies } from './operations.js'

export type FetchOptions = { cache?: string; signal?: AbortSignal; onProgress?: (line: string) => void }

/** Runs the user's npm, with their registry settings. */
export async function runNpm(args: string[], signal?: AbortSignal): Promise<string> {
  // A signal of its own, because tinyexec never removes its listener.
  const { stdout, stderr, exitCode } = await x('npm', args, { signal: signal && AbortSignal.any([signal]) })
  signal?.throwIfAborted()
  if (exitCode !== 0)
    throw new UserError(`npm ${args.slice(0, 2).join(' ')} failed:\n${stderr.trim() || stdout.trim()}`)
  return stdout
}

/** Turns "latest", versions and ranges into supported releases, oldest first. Exact versions need no registry. */
export async function resolveReleases(specifiers: readonly string[], signal?: AbortSignal): Promise<string[]> {
  let published: { versions: string[]; 'dist-tags': Record<string, string> } | undefined
  const versions = new Set<string>()
  for (const specifier of specifiers) {
    const exact = semver.valid(specifier)
    if (!exact && specifier !== 'latest' && !semver.validRange(specifier)) {
      throw new UsageError(`"${specifier}" is not a version, a range or "latest". Pick fixtures with --fixture.`)
    }
    if (exact) {
      if (!findRange(exact)) throw new UsageError(describeUnsupportedVersion(exact))
      versions.add(exact)
      continue
    }
    if (!published)
      [published] = [JSON.parse(await runNpm(['view', SDK_NAME, 'versions', 'dist-tags', '--json'], signal))].flat()
    const range = published?.['dist-tags'][specifier] ?? specifier
    const matches =
      published?.versions.filter((candidate) => semver.satisfies(candidate, range) && findRange(candidate)) ?? []
    if (matches.length === 0) throw new UsageError(`No supported release of ${SDK_NAME} matches "${specifier}".`)
    for (const version of matches) versions.add(version)
  }
  return semver.sort([...versions])
}

/** Installs one package into a directory of its own in the cache, atomically. */
export async function installInCache(name: string, version: string, options: FetchOptions = {}): Promise<string> {
  const { cache = getDefaultCache(), signal, onProgress } = options
  const directory = join(cache, `${basename(name)}-${version}-${process.platform}-${process.arch}`)
  if (existsSync(directory)) return directory
  onProgress?.(`Installing ${name}@${version} in ${cache}`)
  mkdirSync(cache, { recursive: true })
  const partial = mkdtempSync(`${directory}.partial-`)
  try {
    writeFileSync(join(partial, 'package.json'), '{}')
    const flags = ['--ignore-scripts', '--include=optional', '--include=peer', '--no-audit', '--no-fund']
    await runNpm(['install', `${name}@${version}`, '--prefix', partial, ...flags], signal)
    // Another run may have finished the same job first.
    if (!existsSync(directory)) renameSync(partial, directory)
  } finally {
    rmSync(partial, { recursive: true, force: true, maxRetries: 5 })
  }
  return directory
}

/** An unpatched release in the cache. Nothing may write to it. */
export async function fetchRelease(version: string, options?: FetchOptions): Promise<SdkCopy> {
  const directory = await installInCache(SDK_NAME, version, options)
  const copy = readSdkCopy(join(directory, 'node_modules', SDK_NAME))
  if (!copy) throw new UserError(`The cached install in ${directory} is corrupt. Delete that directory and run again.`)
  return copy
}

export type Sandbox = SdkCopy & { project: string; remove(): void }

/** A temporary project with its own copy of an installed SDK. The CLI binary and other packages are shared. */
export function createSandbox({ directory, version }: SdkCopy): Sandbox {
  const root = mkdtempSync(join(tmpdir(), 'rate-limits-sdk-'))
  const project = join(root, 'project')
  const copy = join(project, 'node_modules', SDK_NAME)
  symlinkSync(dirname(dirname(directory)), join(root, 'node_modules'), 'junction')
  cpSync(directory, copy, { recursive: true })
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }\n')
  return {
    directory: copy,
    version,
    isShared: false,
    project,
    remove: () => rmSync(root, { recursive: true, force: true }),
  }
}

export async function createPatchedSandbox(release: SdkCopy): Promise<Sandbox> {
  const sandbox = createSandbox(release)
  try {
    await patchCopies([sandbox])
    return sandbox
  } catch (error) {
    sandbox.remove()
    throw error
  }
}
