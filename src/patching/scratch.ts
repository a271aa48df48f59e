import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { ADDED_DIRECTORY } from '../base/sdk-package.js'
import type { SdkCopy } from './find-copies.js'

export type Scratch = { lock: string; work: string }

/** Inside the SDK's directory, so that a rename is atomic. */
export function getScratchPaths({ directory }: SdkCopy): Scratch {
  const base = join(directory, `.${ADDED_DIRECTORY}`)
  return { lock: `${base}.lock`, work: `${base}.work` }
}

/** Whether an operation is in progress here, or was killed. */
export function hasScratch(copy: SdkCopy): boolean {
  return Object.values(getScratchPaths(copy)).some((path) => existsSync(path))
}
