// patch-package has no public API. Its two modules used here and in apply-patch.ts are why its version is pinned.
import { parsePatchFile } from 'patch-package/dist/patch/parse.js'

/** The files that a patch adds, by path. */
export function listAddedFiles(patch: string): Map<string, string> {
  const creations = parsePatchFile(patch).filter(({ type }) => type === 'file creation')
  return new Map(creations.map(({ path, hunk }) => [path, `${hunk?.parts[0]?.lines.join('\n')}\n`]))
}
