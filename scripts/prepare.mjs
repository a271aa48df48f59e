// Builds dist/ in a checkout. Bun runs this for a git dependency without installing the build tools, so they are then
// installed in a copy: left here, their SDK would be the one that the library imports.
import { execSync } from 'node:child_process'
import { cpSync, existsSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const run = (command, cwd) => execSync(command, { cwd, stdio: ['ignore', 2, 2] })

// Not the tsx command: it opens a socket in the temporary directory, whose path under pnpm can be too long for one.
if (existsSync('node_modules/tsx') || existsSync('.pnp.cjs')) run('node --import tsx scripts/build.ts', '.')
else {
  const copy = mkdtempSync(join(tmpdir(), 'rate-limits-build-'))
  try {
    cpSync('.', copy, { recursive: true, filter: (path) => path !== 'node_modules' })
    // During `npm install --global`, scripts inherit that option.
    run('npm ci --global=false --ignore-scripts --include=dev --no-audit --no-fund && npm run build', copy)
    cpSync(join(copy, 'dist'), 'dist', { recursive: true })
  } finally {
    rmSync(copy, { recursive: true, force: true })
  }
}
