import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'

/** Puts the built package into a project, as a copy: through a link it would import our own SDK, not the project's. */
export function installSelf(project: string): string {
  const directory = join(project, 'node_modules/agent-sdk-rate-limits')
  for (const path of ['package.json', 'dist', 'patches', 'fixtures', 'src/mod/usage-events']) {
    cpSync(join(PACKAGE_ROOT, path), join(directory, path), { recursive: true })
  }
  return directory
}
