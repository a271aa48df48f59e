import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { join, relative, sep } from 'node:path'
import { UserError } from '../base/errors.js'
import { replaceFile } from '../base/files.js'
import { resolveSdkDirectory, SDK_NAME } from '../base/sdk-package.js'
import { readPatch } from './catalog.js'
import { readSdkCopy, type SdkCopy, selectCopies } from './find-copies.js'
import { requireRange } from './operations.js'
import { type Project, usesPlugAndPlay } from './project.js'
import { PNPM_WORKSPACE_FILE, readPnpmPatterns } from './workspace.js'

export const TOOLS = ['patch-package', 'pnpm', 'yarn', 'bun', 'npm'] as const
export type Tool = (typeof TOOLS)[number]

export type Exported = { written: string[]; removed: string[]; configFile: string; config: string }

type PatchFile = { version: string; path: string; text: string; replaces?: string[] }

const LOCKFILES: [string, Tool][] = [
  ['pnpm-lock.yaml', 'pnpm'],
  ['bun.lock', 'bun'],
  ['bun.lockb', 'bun'],
  ['.yarnrc.yml', 'yarn'],
  ['.pnp.cjs', 'yarn'],
]
const OUR_SEQUENCED_PATCH = /\+\d+\+rate-limits\.patch$/

/** npm before 12 and Yarn 1 have no patching of their own. */
export function detectTool({ root }: Project): Tool {
  return LOCKFILES.find(([file]) => existsSync(join(root, file)))?.[1] ?? 'patch-package'
}

/** Under Plug'n'Play only Node's resolver, which Yarn has hooked, can find the SDK. */
function findArchivedCopy({ member }: Project): SdkCopy {
  try {
    const copy = readSdkCopy(resolveSdkDirectory(join(member, 'package.json')))
    if (copy) return copy
  } catch {
    // Reported below, with the remedy.
  }
  throw new UserError(`Run "yarn agent-sdk-rate-limits export" in the package that depends on ${SDK_NAME}.`)
}

/** patch-package names a nested copy after every package in its path, and supports no other location. */
function getPatchPackageLocation({ directory }: SdkCopy, root: string): { path: string; prefix: string } {
  const isLinkedAtTop = readSdkCopy(join(root, 'node_modules', SDK_NAME))?.directory === directory
  const path = isLinkedAtTop ? `node_modules/${SDK_NAME}` : relative(realpathSync(root), directory).replaceAll(sep, '/')
  if (!/^(\/node_modules\/(@[^/]+\/)?[^/.][^/]*)+$/.test(`/${path}`)) {
    throw new UserError(`patch-package cannot reach ${directory}. Use "apply", or pick the other copies with --sdk.`)
  }
  const names = `/${path}`.split('/node_modules/').slice(1)
  return { path: `${path}/`, prefix: `${names.map((name) => name.replace('/', '+')).join('++')}+` }
}

/** patch-package orders a package's patches by a sequence number. This patch follows the user's own. */
function createPatchPackageFile(copy: SdkCopy, root: string, existing: string[]): PatchFile {
  const { path: directory, prefix } = getPatchPackageLocation(copy, root)
  const userPatches = existing.filter((name) => name.startsWith(prefix) && !OUR_SEQUENCED_PATCH.test(name))
  const sequences = userPatches.map((name) =>
    Number(/\+(\d+)(\+|\.)[^+]*patch$/.exec(name.slice(prefix.length))?.[1] ?? 0),
  )
  const sequence = String(Math.max(0, ...sequences) + 1).padStart(3, '0')
  return {
    version: copy.version,
    path: `patches/${prefix}${copy.version}+${sequence}+rate-limits.patch`,
    text: readPatch(requireRange(copy))
      .replace(/^diff --git a\/(.*) b\/.*$/gm, `diff --git a/${directory}$1 b/${directory}$1`)
      .replace(/^(--- a\/|\+\+\+ b\/)/gm, `$1${directory}`),
    replaces: existing.filter((name) => name.startsWith(prefix) && OUR_SEQUENCED_PATCH.test(name)),
  }
}

function createConfig(tool: Tool, files: PatchFile[], root: string): Pick<Exported, 'configFile' | 'config'> {
  const describePackageJsonEdit = (config: object) => ({
    configFile: 'package.json',
    config: JSON.stringify(config, null, 2),
  })
  const byVersion = files.map(({ version, path }) => [`${SDK_NAME}@${version}`, path])
  switch (tool) {
    case 'patch-package':
      return describePackageJsonEdit({ scripts: { postinstall: 'patch-package --error-on-fail' } })
    case 'pnpm': {
      const lines = byVersion.map(([key, path]) => `  '${key}': ${path}`)
      // Before 10.5 pnpm refuses a workspace file without packages.
      const packages = readPnpmPatterns(root) ? [] : ["packages: ['.']"]
      return { configFile: PNPM_WORKSPACE_FILE, config: [...packages, 'patchedDependencies:', ...lines].join('\n') }
    }
    case 'yarn': {
      const [{ version, path }] = files as [PatchFile]
      return describePackageJsonEdit({ resolutions: { [SDK_NAME]: `patch:${SDK_NAME}@npm%3A${version}#~/${path}` } })
    }
    default:
      return describePackageJsonEdit({ patchedDependencies: Object.fromEntries(byVersion) })
  }
}

/** Writes the patch where `tool` can apply it. Only files that an earlier export wrote are replaced. */
export function exportPatch(project: Project, tool: Tool, named: readonly string[]): Exported {
  const copies = usesPlugAndPlay(project) ? [findArchivedCopy(project)] : selectCopies(project, named)
  const byVersion = [...new Map(copies.map((copy) => [copy.version, copy])).values()]
  if (byVersion.length > 1 && tool === 'yarn') {
    const directories = byVersion.map((copy) => `${copy.directory} (${copy.version})`).join(', ')
    throw new UserError(`${tool} takes one version of the SDK. Use "apply", or pick one with --sdk: ${directories}.`)
  }
  const directory = join(project.root, 'patches')
  const existing = existsSync(directory) ? readdirSync(directory) : []
  const files = (tool === 'patch-package' ? copies : byVersion).map((copy): PatchFile => {
    if (tool === 'patch-package') return createPatchPackageFile(copy, project.root, existing)
    const path = `patches/claude-agent-sdk-${copy.version}-rate-limits.patch`
    return { version: copy.version, path, text: readPatch(requireRange(copy)) }
  })

  mkdirSync(directory, { recursive: true })
  for (const { path, text } of files) {
    writeFileSync(join(project.root, `${path}.tmp`), text)
    replaceFile(join(project.root, `${path}.tmp`), join(project.root, path))
  }
  const written = files.map(({ path }) => path)
  // patch-package applies every file in the directory, so an older export would be applied too.
  const removed = files
    .flatMap(({ replaces = [] }) => replaces)
    .map((name) => `patches/${name}`)
    .filter((path) => !written.includes(path))
  for (const path of removed) rmSync(join(project.root, path))
  return { written, removed, ...createConfig(tool, files, project.root) }
}
