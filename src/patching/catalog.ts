import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { PACKAGE_ROOT } from '../base/package-root.js'
import { SDK_NAME } from '../base/sdk-package.js'
import { isVersionAtLeast } from '../base/version.js'

/** In the added directory: the hash of each file as the patch wrote it. */
export const CHECKSUMS_FILE = 'patch.json'
export const PATCHES_DIRECTORY: string = join(PACKAGE_ROOT, 'patches')

export type EntryName = 'sdk' | 'core'
export type WrappedFunction = 'query' | 'startup' | 'prewarm'

export type PatchRange = {
  /** The first release. The range runs up to the next one's. */
  from: string
  range: string
  patch: string
  source: 'header tap' | 'CLI events'
  wraps: Partial<Record<EntryName, WrappedFunction[]>>
  why: string
  retiredBy: string
}

const listed: { newestVerified: string; ranges: Omit<PatchRange, 'range' | 'patch'>[] } = JSON.parse(
  readFileSync(join(PATCHES_DIRECTORY, 'ranges.json'), 'utf8'),
)

export const CATALOG: { newestVerified: string; ranges: PatchRange[] } = {
  ...listed,
  ranges: listed.ranges.map((entry, index) => {
    const next = listed.ranges[index + 1]
    return { ...entry, range: `>=${entry.from}${next ? ` <${next.from}` : ''}`, patch: `${entry.from}.patch` }
  }),
}

export function findRange(version: string): PatchRange | undefined {
  return CATALOG.ranges.findLast(({ from }) => isVersionAtLeast(version, from))
}

export function isNewerThanVerified(version: string): boolean {
  return !isVersionAtLeast(CATALOG.newestVerified, version) && findRange(version) !== undefined
}

export function readPatch({ patch }: PatchRange): string {
  return readFileSync(join(PATCHES_DIRECTORY, patch), 'utf8')
}

export function describeUnsupportedVersion(version: string): string {
  return (
    `${SDK_NAME} ${version} is older than 0.2.112, the first supported release. ` +
    `Run "npm install ${SDK_NAME}@latest". If a dependency brings this copy, raise it with "overrides", ` +
    'or name the other copies with --sdk <directory>.'
  )
}
