import { createHash } from 'node:crypto'
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'

/** The mode and content hash of everything in a directory, by path. */
export function digestDirectory(directory: string): Record<string, string> {
  const paths = readdirSync(directory, { recursive: true, encoding: 'utf8' }).sort()
  return Object.fromEntries(
    paths.map((path) => {
      const stats = statSync(join(directory, path))
      const content = stats.isFile()
        ? createHash('sha256')
            .update(readFileSync(join(directory, path)))
            .digest('hex')
        : ''
      return [path, `${stats.mode.toString(8)} ${content}`]
    }),
  )
}
