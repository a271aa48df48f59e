import { execFileSync } from 'node:child_process'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'

it('retries a rename that fails with EPERM, as one over an open file does on Windows', () => {
  const directory = mkdtempSync(join(tmpdir(), 'rate-limits-test-'))
  onTestFinished(() => rmSync(directory, { recursive: true }))
  const [from, to] = [join(directory, 'new'), join(directory, 'old')]
  writeFileSync(from, 'new')
  writeFileSync(to, 'old')
  const script = `import fs from 'node:fs'
    const { renameSync } = fs
    let failureCount = 0
    fs.renameSync = (...paths) => {
      if (paths[1] === process.argv[2] && failureCount++ < 3) throw Object.assign(new Error('EPERM'), { code: 'EPERM' })
      renameSync(...paths)
    }
    const { replaceFile } = await import(${JSON.stringify(new URL('./files.ts', import.meta.url))})
    replaceFile(...process.argv.slice(1))
    console.log(failureCount)`
  const output = execFileSync(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script, from, to])
  expect({ attempts: Number(output), text: readFileSync(to, 'utf8') }).toEqual({ attempts: 4, text: 'new' })
})
