import { executeEffects } from 'patch-package/dist/patch/apply.js'
import { parsePatchFile } from 'patch-package/dist/patch/parse.js'

/** Applies a patch in place. It writes through hard links, so pass a scratch directory. */
export function applyPatch(directory: string, patch: string): void {
  executeEffects(parsePatchFile(patch), { dryRun: false, cwd: directory })
}
