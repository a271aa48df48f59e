import { existsSync, readFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { globSync } from 'tinyglobby'
import { parse } from 'yaml'
import { getErrorMessage, UserError } from '../base/errors.js'
import { readPackageJson } from './package-json.js'

export const PNPM_WORKSPACE_FILE = 'pnpm-workspace.yaml'

/** The `packages` of a pnpm workspace, if the directory has such a file and the file has them. */
export function readPnpmPatterns(root: string): unknown {
  const file = join(root, PNPM_WORKSPACE_FILE)
  try {
    return existsSync(file) ? parse(readFileSync(file, 'utf8'))?.packages : undefined
  } catch (error) {
    throw new UserError(`Cannot read ${file}: ${getErrorMessage(error)}`)
  }
}

function readPatterns(root: string): unknown {
  if (existsSync(join(root, PNPM_WORKSPACE_FILE))) return readPnpmPatterns(root)
  const { workspaces } = readPackageJson(root) ?? {}
  return Array.isArray(workspaces) ? workspaces : workspaces?.packages
}

/** The directories of a workspace's packages, linked into its root or not. Their manifests are not read. */
export function listMembers(root: string): string[] {
  const patterns = [readPatterns(root)].flat().filter((pattern) => typeof pattern === 'string')
  const manifests = patterns.map((pattern) => `${pattern.replace(/\/$/, '')}/package.json`)
  const found = globSync(manifests, { cwd: root, ignore: ['**/node_modules/**'], expandDirectories: false })
  return found.map((file) => dirname(resolve(root, file))).sort()
}
