import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import { generateFiles } from './generated-files.js'

for (const [path, text] of Object.entries(generateFiles())) {
  writeFileSync(join(PACKAGE_ROOT, path), text)
  console.log(`wrote ${path}`)
}
