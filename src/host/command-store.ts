// The store of a command or a session's host.
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { fileStore, listStoredNames, removeStoredName } from '../account/stores/file.js'
import { UserError } from '../base/errors.js'
import type { CommandStore, StoreLocation } from './store-types.js'

/** Resolves a package from the current project, or else from beside `ownFile`. */
export function resolveProjectPackage(name: string, ownFile: string): string | undefined {
  for (const anchor of [join(process.cwd(), 'package.json'), ownFile]) {
    try {
      return createRequire(anchor).resolve(name)
    } catch {}
  }
  return undefined
}

/** @throws {UserError} If the package `redis` is not installed. */
export function locateRedis(url: string, ownFile: string): StoreLocation {
  const modulePath = resolveProjectPackage('redis', ownFile)
  if (!modulePath) throw new UserError('A Redis store needs the package "redis". Run "npm install redis".')
  return { url, modulePath }
}

export async function connectStore(location: StoreLocation): Promise<CommandStore> {
  if ('url' in location) return (await import('./redis-connection.js')).connectRedisStore(location)
  const { directory } = location
  return {
    store: fileStore(directory),
    location,
    listNames: async () => listStoredNames(directory),
    remove: async (name) => removeStoredName(directory, name),
    close() {},
  }
}
