// Reads Claude Code's configuration. It never opens the credentials.
import { existsSync, readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { type Fields, toRecord } from '../sdk/fields.js'

export type Environment = Record<string, string | undefined>

const getHome = (env: Environment): string => (process.platform !== 'win32' && env.HOME) || homedir()

export const getConfigDirectory = (env: Environment): string =>
  resolve(env.CLAUDE_CONFIG_DIR || join(getHome(env), '.claude'))

/** `source` is a path, or the JSON itself. Returns no settings for one that cannot be read, which the CLI reports. */
export function readSettings(source: string): Fields {
  try {
    return toRecord(JSON.parse(source.trim().startsWith('{') ? source : new TextDecoder().decode(readFileSync(source))))
  } catch {
    return {}
  }
}

/** Returns the stored login as the SDK's `accountInfo()` names it, or undefined if there is none. */
export function readStoredLogin(env: Environment): Fields | undefined {
  const { oauthAccount } = readSettings(join(env.CLAUDE_CONFIG_DIR || getHome(env), '.claude.json'))
  if (!oauthAccount && !existsSync(join(getConfigDirectory(env), '.credentials.json'))) return undefined
  return { email: toRecord(oauthAccount).emailAddress, organization: toRecord(oauthAccount).organizationName }
}
