import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, watch } from 'node:fs'
import { basename, join, resolve } from 'node:path'
import envPaths from 'env-paths'
import type { AccountStore } from '../public-types.js'

/** A larger file is not read, and counts as corrupt. */
const MAX_BYTES = 4 * 1024 * 1024
const FILE_NAME = /^[a-z0-9-]*-[0-9a-f]{16}\.json$/

export function getStateDirectory(): string {
  // Of this library's directories, `log` is the one that follows XDG_STATE_HOME.
  const { data, log } = envPaths('agent-sdk-rate-limits', { suffix: '' })
  return resolve(process.env.AGENT_SDK_RATE_LIMITS_HOME || (process.platform === 'linux' ? log : data))
}

/** The hash distinguishes names that differ only in case or punctuation. The words are for readability. */
function getFilePath(directory: string, name: string): string {
  const words =
    name
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-')
      .replace(/^-/, '')
      .slice(0, 40) || 'account'
  return join(
    directory,
    `${words}-${createHash('sha256').update(JSON.stringify(name)).digest('hex').slice(0, 16)}.json`,
  )
}

function readText(file: string): string | undefined {
  const stats = statSync(file, { throwIfNoEntry: false })
  return stats && (stats.size > MAX_BYTES ? '' : new TextDecoder().decode(readFileSync(file)))
}

function parseName(text = ''): string[] {
  try {
    return [JSON.parse(text).name].filter((name) => typeof name === 'string')
  } catch {
    return []
  }
}

export function listStoredNames(directory = getStateDirectory()): string[] {
  const files = existsSync(directory) ? readdirSync(directory).filter((name) => FILE_NAME.test(name)) : []
  return files.flatMap((file) => parseName(readText(join(directory, file)))).sort()
}

export function removeStoredName(directory: string, name: string): void {
  rmSync(getFilePath(directory, name), { force: true })
}

const directories = new WeakMap<AccountStore, string>()

/** Returns undefined unless `store` is a file store. */
export const getStoreDirectory = (store: AccountStore): string | undefined => directories.get(store)

/** Loaded on demand, because many commands only read. */
const loadWriter = () => import('./locked-write.js')

/** One small file per account. */
export function fileStore(directory = getStateDirectory()): AccountStore {
  const createDirectory = (): unknown => mkdirSync(directory, { recursive: true, mode: 0o700 })
  const store: AccountStore = {
    read: async (name) => readText(getFilePath(directory, name)),
    prepare: () => void loadWriter().catch(() => {}),
    async update(name, change) {
      const { replaceUnderLock } = await loadWriter()
      const file = getFilePath(directory, name)
      createDirectory()
      await replaceUnderLock(file, () => change(readText(file)))
    },
    async watch(name, onChange, onError) {
      // Watches the directory, because each write replaces the file.
      const names = [basename(getFilePath(directory, name)), basename(directory), null]
      createDirectory()
      const watcher = watch(
        directory,
        { persistent: false },
        (_event, changed) => names.includes(changed) && onChange(),
      )
      watcher.on('error', onError)
      return () => watcher.close()
    },
  }
  directories.set(store, directory)
  return store
}
