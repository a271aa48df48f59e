import { existsSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { readPackageJson } from './package-json.js'

function* walkUpDirectories(start: string): Generator<string> {
  for (let directory = start; ; directory = dirname(directory)) {
    yield directory
    if (directory === dirname(directory)) return
  }
}

export type Project = {
  /** The workspace root, or else the package's own directory. */
  root: string
  /** The package that the command was run in. */
  member: string
  /** Every package of the workspace. */
  members: string[]
}

/** As for npm, an ancestor whose package.json is malformed is no workspace root. */
function listsWorkspaces(directory: string): boolean {
  try {
    return existsSync(join(directory, 'pnpm-workspace.yaml')) || readPackageJson(directory)?.workspaces !== undefined
  } catch {
    return false
  }
}

/** Finds the project the way npm does: the nearest package, then the workspace that lists it. */
export async function findProject(cwd: string): Promise<Project> {
  const member =
    [...walkUpDirectories(cwd)].find(
      (directory) => existsSync(join(directory, 'package.json')) || existsSync(join(directory, 'node_modules')),
    ) ?? cwd
  for (const root of walkUpDirectories(member)) {
    if (!listsWorkspaces(root)) continue
    const members = (await import('./workspace.js')).listMembers(root)
    // relative() ignores letter case on Windows.
    if ([root, ...members].some((directory) => relative(directory, member) === '')) return { root, member, members }
  }
  return { root: member, member, members: [] }
}

export function usesPlugAndPlay({ root }: Project): boolean {
  return existsSync(join(root, '.pnp.cjs'))
}
