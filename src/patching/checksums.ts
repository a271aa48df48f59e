export type Checksums = { formatVersion: 1; sha256: Record<string, string> }

export function computeSha256(text: string): string {
  // Loaded on demand, because it is not needed for an SDK that is already patched.
  return process.getBuiltinModule('node:crypto').createHash('sha256').update(text).digest('hex')
}

/** Lets a later release distinguish an older patch from an edited one. Names are relative to the added directory. */
export function createChecksums(files: Record<string, string>): Checksums {
  const hashes = Object.entries(files).map(([name, text]) => [name, computeSha256(text)])
  return { formatVersion: 1, sha256: Object.fromEntries(hashes) }
}
