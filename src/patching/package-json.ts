import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { getErrorMessage, UserError } from '../base/errors.js'

export type PackageJson = { name?: string; version?: string; workspaces?: string[] | { packages?: string[] } }

export function readPackageJson(directory: string): PackageJson | undefined {
  const file = join(directory, 'package.json')
  if (!existsSync(file)) return undefined
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(file)))
  } catch (error) {
    throw new UserError(`Cannot read ${file}: ${getErrorMessage(error)}`)
  }
}
