import { ADDED_DIRECTORY } from '../base/sdk-package.js'
import type { EntryName, PatchRange } from './catalog.js'

type Manifest = { main?: string; types?: string; exports?: Record<string, Record<string, string> | undefined> }

/** The patches of 0.1.0 point into the added directory, later ones at files beside it. */
const POINTER = new RegExp(`"(\\./)?${ADDED_DIRECTORY}[/.](?=(sdk|core)\\.)`, 'g')

/** In the SDK's root, because hosts look for cli.js and manifest.json beside the file that the SDK resolves to. */
export function getEntryFile(entry: EntryName, extension: 'mjs' | 'd.ts'): string {
  return `${ADDED_DIRECTORY}.${entry}.${extension}`
}

/** Everything in the SDK's root that any patch adds. */
export const ADDED_PATHS: string[] = [
  ADDED_DIRECTORY,
  ...(['sdk', 'core'] as const).flatMap((entry) => [getEntryFile(entry, 'mjs'), getEntryFile(entry, 'd.ts')]),
]

/** Restores the stock entry points. It needs no patch, so it works for every release of this package, and keeps other edits. */
export function restoreManifest(manifest: string): string {
  return manifest.replace(POINTER, '"$1')
}

export function isFullyRepointed(manifest: string, { wraps }: PatchRange): boolean {
  const { main, types, exports } = JSON.parse(manifest) as Manifest
  const entries = Object.keys(wraps).map((name) => exports?.[name === 'sdk' ? '.' : `./${name}`])
  const targets = [main, types, ...entries.flatMap((entry) => [entry?.types, entry?.default])]
  return targets.every((target) => target?.includes(`${ADDED_DIRECTORY}.`))
}
