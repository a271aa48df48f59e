import { mkdirSync, readdirSync, rmdirSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import lockfile from 'proper-lockfile'
import { replaceFile } from '../../base/files.js'
import { emitWarning } from '../../sdk/warn.js'
import { getBackoffMs } from '../../usage/backoff.js'

/** The minimum that the lock library allows. */
const STALE_MS = 2000
const LOCK_TIMEOUT_MS = 10_000
const [FIRST_RETRY_DELAY_MS, MAX_RETRY_DELAY_MS] = [1, 100]
/** The lock library copies its file system module at each call. */
const LOCK_FS = { mkdirSync, rmdirSync, statSync, utimesSync }

function tryLock(path: string): (() => void) | undefined {
  try {
    return lockfile.lockSync(path, { realpath: false, stale: STALE_MS, fs: LOCK_FS })
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException
    // Windows gives EPERM for a lock that another process is removing.
    if (code === 'EPERM' && process.platform === 'win32') return undefined
    if (code !== 'ELOCKED') throw error
    // A lock from before the clock was set back would never become stale.
    const lockPath = `${path}.lock`
    const { mtimeMs = 0 } = statSync(lockPath, { throwIfNoEntry: false }) ?? {}
    if (mtimeMs > Date.now() + STALE_MS) {
      emitWarning(`The lock ${lockPath} has a time in the future, and was removed.`)
      rmSync(lockPath, { recursive: true, force: true })
    }
    return undefined
  }
}

/** Removes the temporary files of writers that failed or were killed. */
function removeTemporaryFiles(path: string): void {
  for (const name of readdirSync(dirname(path))) {
    if (name.replace(/\.\d+$/, '.') === `${basename(path)}.`) rmSync(join(dirname(path), name), { force: true })
  }
}

/** Replaces the file atomically. Nothing is awaited under the lock, so a busy event loop cannot make it stale. */
export async function replaceUnderLock(path: string, createText: () => string): Promise<void> {
  const startMs = performance.now()
  let release = tryLock(path)
  for (let attempt = 1; !release; attempt++) {
    if (performance.now() - startMs > LOCK_TIMEOUT_MS) throw new Error(`${path} stays locked`)
    // Under contention, frequent attempts would take the CPU from the holder.
    await sleep(Math.random() * getBackoffMs(attempt, FIRST_RETRY_DELAY_MS, MAX_RETRY_DELAY_MS))
    release = tryLock(path)
  }
  try {
    const temporaryPath = `${path}.${process.pid}`
    // No fsync: after a power failure a corrupt file causes one warning, and the next response restores the usage.
    writeFileSync(temporaryPath, createText(), { mode: 0o600 })
    replaceFile(temporaryPath, path)
  } finally {
    try {
      removeTemporaryFiles(path)
    } finally {
      release()
    }
  }
}
