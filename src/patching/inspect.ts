import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { ADDED_DIRECTORY } from '../base/sdk-package.js'
import { CHECKSUMS_FILE, findRange, readPatch } from './catalog.js'
import { type Checksums, computeSha256 } from './checksums.js'
import type { SdkCopy } from './find-copies.js'
import { ADDED_PATHS, isFullyRepointed, restoreManifest } from './manifest.js'
import { listAddedFiles } from './patch-package.js'

export type CopyState = 'patched' | 'unpatched' | 'outdated' | 'edited' | 'half-patched' | 'unsupported'

/** Git may have checked an exported patch out with CRLF, which is no edit. */
function readIfPresent(file: string): string | undefined {
  return existsSync(file) ? readFileSync(file, 'utf8').replace(/\r(?=\n|$)/g, '') : undefined
}

/** Returns the state of a patch that is not the current one. */
function inspectOtherPatch(addedDirectory: string): CopyState {
  const checksums = readIfPresent(join(addedDirectory, CHECKSUMS_FILE))
  if (checksums === undefined) return 'half-patched'
  try {
    for (const [name, hash] of Object.entries((JSON.parse(checksums) as Checksums).sha256)) {
      const text = readIfPresent(join(addedDirectory, name))
      if (text === undefined) return 'half-patched'
      if (computeSha256(text) !== hash) return 'edited'
    }
    return 'outdated'
  } catch {
    return 'edited'
  }
}

export function inspectCopy({ directory, version }: SdkCopy): CopyState {
  const range = findRange(version)
  if (range === undefined) return 'unsupported'
  const manifest = readFileSync(join(directory, 'package.json'), 'utf8')
  if (manifest === restoreManifest(manifest)) {
    return ADDED_PATHS.some((path) => existsSync(join(directory, path))) ? 'half-patched' : 'unpatched'
  }
  const isCurrent = [...listAddedFiles(readPatch(range))].every(
    ([path, text]) => readIfPresent(join(directory, path)) === text,
  )
  if (!isCurrent) return inspectOtherPatch(join(directory, ADDED_DIRECTORY))
  return isFullyRepointed(manifest, range) ? 'patched' : 'half-patched'
}
