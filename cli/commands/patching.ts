import { relative } from 'node:path'
import { parseArgs } from 'node:util'
import { SDK_NAME } from '../../src/base/sdk-package.js'
import { CATALOG, describeUnsupportedVersion, findRange, isNewerThanVerified } from '../../src/patching/catalog.js'
import { type SdkCopy, selectCopies } from '../../src/patching/find-copies.js'
import { type CopyState, inspectCopy } from '../../src/patching/inspect.js'
import { patchCopies, revertCopies } from '../../src/patching/operations.js'
import { findProject } from '../../src/patching/project.js'

const SDK_OPTION = { sdk: { type: 'string', multiple: true } } as const

const PROBLEMS: Partial<Record<CopyState, string>> = {
  unpatched: 'is not patched (installing or upgrading the SDK removes the patch)',
  outdated: 'has a patch made for another release of the SDK or of this package',
  edited: 'has a patch whose files were edited',
  'half-patched': 'is half-patched',
}

const describeCopy = ({ version, directory }: SdkCopy): string =>
  `${SDK_NAME} ${version} (${relative('', directory) || '.'})`
const resolveCopies = async (named: string[] | undefined): Promise<SdkCopy[]> =>
  selectCopies(await findProject(process.cwd()), named)

export async function runApplyCommand(args: string[]): Promise<number> {
  const { values } = parseArgs({ args, options: SDK_OPTION })
  for (const { copy, before } of await patchCopies(await resolveCopies(values.sdk))) {
    const replaced = before === 'unpatched' ? '' : `, replacing its ${before} state`
    console.log(
      before === 'patched' ? `${describeCopy(copy)} is already patched.` : `Patched ${describeCopy(copy)}${replaced}.`,
    )
    if (isNewerThanVerified(copy.version)) {
      console.log(
        `${copy.version} is newer than ${CATALOG.newestVerified}, the last release verified. The newest patch fits; ` +
          '"agent-sdk-rate-limits conform" checks that it works.',
      )
    }
  }
  return 0
}

export async function runRevertCommand(args: string[]): Promise<number> {
  const { values } = parseArgs({ args, options: SDK_OPTION })
  for (const { copy, before } of await revertCopies(await resolveCopies(values.sdk))) {
    const wasStock = before === 'unpatched' || before === 'unsupported'
    console.log(wasStock ? `${describeCopy(copy)} was not patched.` : `Restored ${describeCopy(copy)}.`)
  }
  return 0
}

function formatStatus(copy: SdkCopy, state: CopyState): string {
  const range = findRange(copy.version)
  if (range === undefined) return `${relative('', copy.directory)}: ${describeUnsupportedVersion(copy.version)}`
  if (state !== 'patched') return `${describeCopy(copy)} ${PROBLEMS[state]}. Run "agent-sdk-rate-limits apply".`
  const caveat = isNewerThanVerified(copy.version) ? ', newer than any release verified' : ''
  return `${describeCopy(copy)} is patched with ${range.patch}${caveat}. Data source: ${range.source}.`
}

export async function runStatusCommand(args: string[]): Promise<number> {
  const { values } = parseArgs({ args, options: { ...SDK_OPTION, json: { type: 'boolean' } } })
  const found = (await resolveCopies(values.sdk)).map((copy) => ({ copy, state: inspectCopy(copy) }))
  const ok = found.every(({ state }) => state === 'patched')
  const copies = found.map(({ copy: { directory, version }, state }) => {
    const { patch = null, source = null } = findRange(version) ?? {}
    return {
      folder: directory,
      version,
      state,
      patch,
      source,
      verified: patch !== null && !isNewerThanVerified(version),
    }
  })
  const lines = found.map(({ copy, state }) => formatStatus(copy, state))
  console.log(values.json ? JSON.stringify({ ok, copies }, null, 2) : lines.join('\n'))
  return ok ? 0 : 1
}
