import { UserError } from '../base/errors.js'
import { describeUnsupportedVersion, findRange, type PatchRange } from './catalog.js'
import type { SdkCopy } from './find-copies.js'
import { type CopyState, inspectCopy } from './inspect.js'
import { hasScratch } from './scratch.js'
import type { Commit } from './transaction.js'

/** A copy, and the state it was in before the operation. */
export type Outcome = { copy: SdkCopy; before: CopyState }

const inspectAll = (copies: readonly SdkCopy[]): Outcome[] =>
  copies.map((copy) => ({ copy, before: inspectCopy(copy) }))

export function requireRange({ version, directory }: Pick<SdkCopy, 'version' | 'directory'>): PatchRange {
  const range = findRange(version)
  if (range === undefined) throw new UserError(`${directory}: ${describeUnsupportedVersion(version)}`)
  return range
}

/** Prepares every copy that is not yet in a `settled` state, and changes none until all are prepared. */
async function changeCopies(
  copies: readonly SdkCopy[],
  settled: readonly CopyState[],
  prepare: (transaction: typeof import('./transaction.js'), copy: SdkCopy) => Promise<Commit>,
): Promise<Outcome[]> {
  const found = inspectAll(copies)
  const due = found.filter(({ copy, before }) => !settled.includes(before) || hasScratch(copy)).map(({ copy }) => copy)
  if (due.length === 0) return found
  const shared = due.find((copy) => copy.isShared)
  if (shared) {
    throw new UserError(
      `${shared.directory} is outside this project, where other projects may share it. Nothing was changed. ` +
        'Run "agent-sdk-rate-limits export" and let your package manager apply the patch.',
    )
  }
  const transaction = await import('./transaction.js')
  return transaction.runExclusively(due, async () => {
    // Another process may have changed the copy while this one waited for the lock.
    const outcomes = inspectAll(copies)
    const commits: Commit[] = []
    for (const { copy, before } of outcomes) {
      if (due.includes(copy) && !settled.includes(before)) commits.push(await prepare(transaction, copy))
    }
    for (const commit of commits) commit()
    return outcomes
  })
}

export async function patchCopies(copies: readonly SdkCopy[]): Promise<Outcome[]> {
  copies.forEach(requireRange)
  return changeCopies(copies, ['patched'], ({ prepareApply }, copy) => prepareApply(copy, requireRange(copy)))
}

export async function revertCopies(copies: readonly SdkCopy[]): Promise<Outcome[]> {
  return changeCopies(copies, ['unpatched', 'unsupported'], async ({ prepareRevert }, copy) => prepareRevert(copy))
}
