import stubbornFs from 'stubborn-fs'

/** Shorter than the time after which a lock on the file counts as stale. */
const RENAME_TIMEOUT_MS = 1000

/** Renames `from` over `to`. Retries, because on Windows this fails with EPERM while a reader has `to` open. */
export function replaceFile(from: string, to: string): void {
  stubbornFs.retry.renameSync({ timeout: RENAME_TIMEOUT_MS })(from, to)
}
