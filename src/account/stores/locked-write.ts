import { mkdirSync, readdirSync, rmdirSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import lockfile from 'proper-lockfile'
import { replaceFile } from '../../base/files.js'

/** The minimum that the lock library allows. */
const STALE_MS = 2000
const LOCK_TIMEOUT_MS = 10_000
/** The lock library copies its file system module at each call. */
const LOCK_FS = { mkdirSync, rmdirSync, statSync, utimesSync }

function tryLock(path: string): (() => void) | undefined {
  try {
    return lockfile.lockSync(path, { realpath: false, stale: STALE_MS, fs: LOCK_FS })
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ELOCKED') return undefined
    throw error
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
    await sleep(Math.random() * Math.min(1.5 ** attempt, 100))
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
