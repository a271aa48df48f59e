import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'

/** This package's own directory, whether the code runs from source or from dist/. */
export const PACKAGE_ROOT: string = dirname(
  createRequire(import.meta.url).resolve('agent-sdk-rate-limits/package.json'),
)

/** The directory of the plugin usage-events. */
export const MOD_PATH: string = join(PACKAGE_ROOT, 'src/mod/usage-events')
