import { type Dirent, existsSync, readdirSync, realpathSync } from 'node:fs'
import { isAbsolute, join, relative, sep } from 'node:path'
import { UserError } from '../base/errors.js'
import { SDK_NAME } from '../base/sdk-package.js'
import { readPackageJson } from './package-json.js'
import { type Project, usesPlugAndPlay } from './project.js'

export type SdkCopy = {
  directory: string
  version: string
  /** Whether the directory lies outside the project, where other projects may use it. */
  isShared: boolean
}

/** An entry of the store in which pnpm, Bun and Yarn keep an isolated install: a package, and links to what it needs. */
const STORE_ENTRY = /^.*[\\/]\.(pnpm|bun|store)[\\/][^\\/]+/

/** relative() ignores letter case on Windows, where one directory has many spellings. It is the slower test. */
function isWithin(parent: string, directory: string): boolean {
  if (`${directory}${sep}`.startsWith(parent + sep)) return true
  const path = relative(parent, directory)
  return !isAbsolute(path) && path.split(sep)[0] !== '..'
}

function listEntries(directory: string): Dirent[] {
  // Most packages have no node_modules, and checking first is far cheaper than a thrown error.
  if (!existsSync(directory)) return []
  return readdirSync(directory, { withFileTypes: true }).filter(
    (entry) => entry.isDirectory() || entry.isSymbolicLink(),
  )
}

/** The SDK in this directory, under whatever alias it was installed. */
export function readSdkCopy(directory: string): SdkCopy | undefined {
  const manifest = existsSync(`${directory}${sep}sdk.mjs`) ? readPackageJson(directory) : undefined
  if (manifest?.name !== SDK_NAME) return undefined
  return { directory: realpathSync(directory), version: String(manifest.version), isShared: false }
}

/** Every copy of the SDK that the project's packages can load, nested ones included. */
export function findCopies({ root, member, members }: Project): SdkCopy[] {
  const ownDirectories = [root, join(root, 'node_modules'), ...members]
    .filter(existsSync)
    .map((path) => realpathSync(path))
  const isOwn = (directory: string): boolean => ownDirectories.some((own) => isWithin(own, directory))
  const copies = new Map<string, SdkCopy>()
  const visited = new Set<string>()

  const visitPackage = (directory: string): void => {
    if (visited.has(directory)) return
    visited.add(directory)
    const copy = readSdkCopy(directory)
    if (copy) copies.set(copy.directory, { ...copy, isShared: !isOwn(copy.directory) })
    if (isOwn(directory)) visitPackages(`${directory}${sep}node_modules`)
  }
  // A store is entered only by links, since it also keeps entries that nothing uses any more.
  const visitLinked = (directory: string): void => {
    visitPackage(directory)
    visitPackage(STORE_ENTRY.exec(directory)?.[0] ?? directory)
  }
  const visitPackages = (parent: string): void => {
    for (const entry of listEntries(parent)) {
      const path = `${parent}${sep}${entry.name}`
      if (entry.name.startsWith('@')) visitPackages(path)
      else if (entry.name === 'node_modules' || entry.name.startsWith('.')) continue
      else if (!entry.isSymbolicLink()) visitPackage(path)
      else if (existsSync(path)) visitLinked(realpathSync(path))
    }
  }

  for (const directory of [member, root, ...members]) visitPackage(realpathSync(directory))
  return [...copies.values()]
}

/** The copies a command works on: those named, or else all of the project's. */
export function selectCopies(project: Project, named: readonly string[] = []): SdkCopy[] {
  if (named.length > 0) {
    const all = findCopies(project)
    const copies = named.map((directory) => {
      const copy = all.find(
        (candidate) => relative(candidate.directory, readSdkCopy(directory)?.directory ?? directory) === '',
      )
      if (copy) return copy
      throw new UserError(`${directory} is not a copy of ${SDK_NAME} in this project. "status" lists them.`)
    })
    return [...new Set(copies)]
  }
  if (usesPlugAndPlay(project)) {
    throw new UserError(
      "This project uses Yarn Plug'n'Play, which keeps the SDK in an archive. " +
        'Run "yarn agent-sdk-rate-limits export yarn" and let Yarn apply the patch.',
    )
  }
  const copies = findCopies(project)
  if (copies.length > 0) return copies
  throw new UserError(`${SDK_NAME} is not installed in ${project.root}. Run "npm install ${SDK_NAME}" first.`)
}
