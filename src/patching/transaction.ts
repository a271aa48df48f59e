// An SDK must import at every moment, so package.json changes only by a rename, and points at the added files only
// while they are complete. A rename also leaves the other names of a hard-linked file alone.
import { execFile } from 'node:child_process'
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import lockfile from 'proper-lockfile'
import { getErrorMessage, UserError } from '../base/errors.js'
import { replaceFile } from '../base/files.js'
import { PACKAGE_ROOT } from '../base/package-root.js'
import { ADDED_DIRECTORY, SDK_NAME } from '../base/sdk-package.js'
import { applyPatch } from './apply-patch.js'
import { type EntryName, type PatchRange, readPatch } from './catalog.js'
import type { SdkCopy } from './find-copies.js'
import { ADDED_PATHS, getEntryFile, isFullyRepointed, restoreManifest } from './manifest.js'
import { getScratchPaths } from './scratch.js'

const IMPORT_PROBE = join(PACKAGE_ROOT, 'dist/tools/import-probe.js')
const STALE_LOCK_MS = 5000
const LOCK_RETRIES = { retries: 600, minTimeout: 100, maxTimeout: 100 }

export type Commit = () => void

const remove = (path: string): void => rmSync(path, { recursive: true, force: true, maxRetries: 3 })
const isSystemError = (error: unknown): boolean => error instanceof Error && 'syscall' in error

function clearScratch(copy: SdkCopy): void {
  remove(getScratchPaths(copy).work)
  // What a killed run of 0.1.0 leaves.
  remove(join(copy.directory, `.${ADDED_DIRECTORY}.staged`))
}

async function acquireLock(copy: SdkCopy): Promise<() => Promise<void>> {
  const options = { lockfilePath: getScratchPaths(copy).lock, stale: STALE_LOCK_MS }
  // The library retries every kind of error, and a read-only directory should not take a minute to report.
  return lockfile.lock(copy.directory, options).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ELOCKED') throw error
    return lockfile.lock(copy.directory, { ...options, retries: LOCK_RETRIES })
  })
}

/** Runs `job` under a lock on these copies, and removes the temporary files of this run and of killed ones. */
export async function runExclusively<Result>(copies: readonly SdkCopy[], job: () => Promise<Result>): Promise<Result> {
  const held: { copy: SdkCopy; release(): Promise<void> }[] = []
  try {
    try {
      // A fixed lock order prevents deadlock.
      for (const copy of copies.toSorted((first, second) => (first.directory < second.directory ? -1 : 1))) {
        held.push({ copy, release: await acquireLock(copy) })
        clearScratch(copy)
      }
      return await job()
    } finally {
      for (const { copy, release } of held) {
        clearScratch(copy)
        await release()
      }
    }
  } catch (error) {
    if (error instanceof UserError || !(error instanceof Error && 'code' in error)) throw error
    throw new UserError(`Cannot change the SDK's directory: ${error.message}. Fix that and run the command again.`)
  }
}

function writeManifest(copy: SdkCopy, file: string, text: string): void {
  mkdirSync(getScratchPaths(copy).work, { recursive: true })
  writeFileSync(file, text, { flush: true })
  chmodSync(file, statSync(join(copy.directory, 'package.json')).mode)
}

/** Writes the stock package.json to the scratch directory, if needed. Returns the function that commits the revert. */
export function prepareRevert(copy: SdkCopy): Commit {
  const manifestFile = join(copy.directory, 'package.json')
  const manifest = readFileSync(manifestFile, 'utf8')
  const stockFile = join(getScratchPaths(copy).work, 'stock.json')
  const isRepointed = manifest !== restoreManifest(manifest)
  if (isRepointed) writeManifest(copy, stockFile, restoreManifest(manifest))
  return () => {
    if (isRepointed) replaceFile(stockFile, manifestFile)
    for (const path of ADDED_PATHS) remove(join(copy.directory, path))
  }
}

function createMismatchError({ version, directory }: SdkCopy, { patch }: PatchRange, cause: string): UserError {
  return new UserError(
    `${patch} does not fit ${SDK_NAME} ${version} in ${directory}: ${cause}. Nothing was changed. ` +
      'Upgrade agent-sdk-rate-limits, or install an SDK release from its support table.',
  )
}

/** Patches a scratch copy and checks that it imports. Returns the function that commits the patch. */
export async function prepareApply(copy: SdkCopy, range: PatchRange): Promise<Commit> {
  const { work } = getScratchPaths(copy)
  const manifestFile = join(copy.directory, 'package.json')
  const patchedManifest = join(work, 'package.json')
  const revert = prepareRevert(copy)

  writeManifest(copy, patchedManifest, restoreManifest(readFileSync(manifestFile, 'utf8')))
  try {
    applyPatch(work, readPatch(range))
  } catch (error) {
    throw isSystemError(error) ? error : createMismatchError(copy, range, 'its package.json has other entry points')
  }
  if (!isFullyRepointed(readFileSync(patchedManifest, 'utf8'), range)) {
    throw createMismatchError(copy, range, 'its package.json has other entry points')
  }
  const entries = Object.keys(range.wraps) as EntryName[]
  for (const entry of entries) {
    // The patch's entry file imports the SDK's from its own directory, which for now is the scratch one.
    writeFileSync(join(work, `${entry}.mjs`), `export * from '../${entry}.mjs'\n`)
  }
  const pairs = entries.flatMap((entry) => [
    join(copy.directory, `${entry}.mjs`),
    join(work, getEntryFile(entry, 'mjs')),
  ])
  await promisify(execFile)(process.execPath, [IMPORT_PROBE, ...pairs], { env: { HOME: work }, timeout: 60_000 }).catch(
    (error: { stdout?: string }) => {
      throw createMismatchError(copy, range, error.stdout || getErrorMessage(error))
    },
  )

  return () => {
    revert()
    for (const path of [...ADDED_PATHS, 'package.json']) {
      if (existsSync(join(work, path))) replaceFile(join(work, path), join(copy.directory, path))
    }
  }
}
