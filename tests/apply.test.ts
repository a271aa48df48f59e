import {
  appendFileSync,
  chmodSync,
  cpSync,
  existsSync,
  linkSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, it, onTestFinished } from 'vitest'
import { createBareEnvironment } from '../conformance/mock/environment.js'
import { getDevelopmentSdk } from '../scripts/lib/development-sdk.js'
import { digestDirectory } from '../scripts/lib/directory-digest.js'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { ADDED_DIRECTORY, SDK_NAME } from '../src/base/sdk-package.js'
import { CHECKSUMS_FILE } from '../src/patching/catalog.js'
import { computeSha256 } from '../src/patching/checksums.js'
import { createSandbox } from '../src/patching/releases.js'
import { getScratchPaths } from '../src/patching/scratch.js'
import { COMMAND, createTemporaryDirectory, LATEST, PROGRAMS, runProcess, selectMatrix } from './harness.js'

const NOBODY = 65_534

function edit(file: string, from: string, to: string) {
  const text = readFileSync(file, 'utf8')
  expect(text).toContain(from)
  writeFileSync(file, text.replace(from, to))
}

function createFreshSdk() {
  const sdk = createSandbox(getDevelopmentSdk())
  onTestFinished(sdk.remove)
  const env = createBareEnvironment(createTemporaryDirectory())
  const runNode = (args: string[], extra = {}, uid?: number) =>
    runProcess(process.execPath, args, { cwd: sdk.project, env: { ...env, ...extra }, uid })
  return {
    ...sdk,
    runNode,
    manifest: join(sdk.directory, 'package.json'),
    added: (name: string) => join(sdk.directory, ADDED_DIRECTORY, name),
    digest: () => digestDirectory(sdk.directory),
    command: (...args: string[]) => runNode([COMMAND, ...args]),
    faulty: (command: string, DISK_FAULT: string) =>
      runNode(['--require', join(PROGRAMS, 'disk-fault.cjs'), COMMAND, command], { DISK_FAULT }),
    state: async () => JSON.parse((await runNode([COMMAND, 'status', '--json'])).stdout).copies[0].state,
    imports: async () =>
      (await runNode(['--input-type=module', '-e', `import { query } from '${SDK_NAME}'`])).code === 0,
  }
}

/** Makes the patch in place look like one that an earlier release wrote, with a file that today's lacks. */
function makePatchOutdated(sdk: ReturnType<typeof createFreshSdk>) {
  const checksums = JSON.parse(readFileSync(sdk.added(CHECKSUMS_FILE), 'utf8'))
  for (const name of ['runtime.mjs', 'retired.mjs']) {
    appendFileSync(sdk.added(name), '// older\n')
    checksums.sha256[name] = computeSha256(readFileSync(sdk.added(name), 'utf8'))
  }
  writeFileSync(sdk.added(CHECKSUMS_FILE), JSON.stringify(checksums))
}

const expectFailure = (message: RegExp) => ({ code: 1, stderr: expect.stringMatching(message) })

describe('apply', () => {
  it('is idempotent, and status names the patch and the data source', async () => {
    const sdk = createFreshSdk()
    expect((await sdk.command('status')).code).toBe(1)
    await sdk.command('apply')
    const patched = sdk.digest()
    expect(await sdk.command('apply')).toMatchObject({ code: 0, stdout: expect.stringContaining('already patched') })
    expect(sdk.digest()).toEqual(patched)
    expect(await sdk.command('status')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/is patched with [\d.]+patch\. Data source: CLI events/),
    })
  })

  it('never writes through a hard link', async () => {
    const sdk = createFreshSdk()
    const [link, published] = [join(sdk.project, 'link.json'), readFileSync(sdk.manifest, 'utf8')]
    linkSync(sdk.manifest, link)
    expect((await sdk.command('apply')).code).toBe(0)
    expect(readFileSync(link, 'utf8')).toBe(published)
  })

  it.each(
    selectMatrix(
      [
        ['outdated', makePatchOutdated],
        ['edited', (sdk) => appendFileSync(sdk.added('runtime.mjs'), '// mine\n')],
        ['half-patched', (sdk) => rmSync(sdk.added('runtime.mjs'))],
      ],
      [
        ['half-patched', (sdk) => cpSync(join(getDevelopmentSdk().directory, 'package.json'), sdk.manifest)],
        ['half-patched', (sdk) => edit(sdk.manifest, `./${ADDED_DIRECTORY}.core.mjs`, './core.mjs')],
      ],
    ),
  )('repairs a copy that status calls %s (%#)', async (state, corrupt) => {
    const sdk = createFreshSdk()
    await sdk.command('apply')
    const patched = sdk.digest()
    corrupt(sdk)
    expect(await sdk.state()).toBe(state)
    expect((await sdk.command('status')).code).toBe(1)
    expect((await sdk.command('apply')).code).toBe(0)
    expect(sdk.digest()).toEqual(patched)
  })

  it('gives a newer release the newest patch, and says so', async () => {
    const sdk = createFreshSdk()
    edit(sdk.manifest, `"${LATEST}"`, '"9.0.0"')
    expect(await sdk.command('apply')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('9.0.0 is newer than'),
    })
  })

  it.each([
    ['is too old', (sdk) => edit(sdk.manifest, `"${LATEST}"`, '"0.2.111"'), /older than 0\.2\.112.*npm install/],
    ['has other entry points', (sdk) => edit(sdk.manifest, '"./core.mjs"', '"./dist/core.mjs"'), /does not fit/],
    [
      'lacks a function',
      (sdk) => writeFileSync(join(sdk.directory, 'core.mjs'), 'export const query = 1'),
      /same exports/,
    ],
  ])('leaves an SDK that %s untouched, and exits 1', async (_what, change, message) => {
    const sdk = createFreshSdk()
    change(sdk)
    const before = sdk.digest()
    expect(await sdk.command('apply')).toMatchObject(expectFailure(message))
    expect(sdk.digest()).toEqual(before)
  })

  it('patches no copy when one does not fit, and one alone with --sdk', async () => {
    const sdk = createFreshSdk()
    const nested = join(sdk.project, 'node_modules/zz/node_modules', SDK_NAME)
    cpSync(sdk.directory, nested, { recursive: true })
    edit(join(nested, 'package.json'), '"main": "sdk.mjs"', '"main": "other.mjs"')
    const before = digestDirectory(sdk.project)
    expect(await sdk.command('apply')).toMatchObject(expectFailure(/does not fit/))
    expect(digestDirectory(sdk.project)).toEqual(before)
    expect((await sdk.command('apply', '--sdk', sdk.directory)).code).toBe(0)
    expect(await sdk.state()).toBe('patched')
  })

  it('says what to do when there is no SDK', async () => {
    const sdk = createFreshSdk()
    rmSync(sdk.directory, { recursive: true })
    expect(await sdk.command('apply')).toMatchObject(expectFailure(/is not installed.*npm install/))
  })

  it('leaves a copy outside the project alone', async () => {
    const sdk = createFreshSdk()
    const shared = join(createTemporaryDirectory(), 'sdk')
    renameSync(sdk.directory, shared)
    symlinkSync(shared, sdk.directory)
    expect(await sdk.command('apply')).toMatchObject(expectFailure(/other projects may share it.*export/))
    expect(existsSync(join(shared, ADDED_DIRECTORY))).toBe(false)
  })
})

describe('under faults', () => {
  it('four runs at once patch it once', async () => {
    const sdk = createFreshSdk()
    const runs = await Promise.all([1, 2, 3, 4].map(() => sdk.command('apply')))
    expect(runs.map(({ code }) => code)).toEqual([0, 0, 0, 0])
    expect(runs.filter(({ stdout }) => stdout.startsWith('Patched'))).toHaveLength(1)
    expect(await sdk.state()).toBe('patched')
  })

  it('waits out the lock of a killed run', async () => {
    const sdk = createFreshSdk()
    expect((await sdk.faulty('apply', 'kill 2')).signal).toBe('SIGKILL')
    expect(existsSync(getScratchPaths(sdk).lock)).toBe(true)
    expect((await sdk.command('apply')).code).toBe(0)
    expect(await sdk.state()).toBe('patched')
  })

  it.each(
    selectMatrix(
      [['full', 'revert', 'older']],
      [
        ['kill', 'apply', 'older'],
        ['kill', 'revert', 'older'],
        ['full', 'apply', 'older'],
        ['kill', 'apply', 'stock'],
      ],
    ),
  )(
    '%s at any step of %s on the %s SDK leaves one that imports, and the next run finishes',
    async (kind, command, from) => {
      const sdk = createFreshSdk()
      const finished = { revert: sdk.digest(), apply: {} }
      await sdk.command('apply')
      finished.apply = sdk.digest()
      if (from === 'older') makePatchOutdated(sdk)
      else await sdk.command('revert')
      const startProcess = join(createTemporaryDirectory(), 'start')
      cpSync(sdk.directory, startProcess, { recursive: true })

      let step = 0
      for (; ; step++) {
        const outcome = await sdk.faulty(command, `${kind} ${step}`)
        if (outcome.code === 0) break
        expect(outcome).toMatchObject(
          kind === 'kill' ? { signal: 'SIGKILL' } : expectFailure(/^[^\n]*no space left[^\n]*\n$/),
        )
        expect(await sdk.imports(), `step ${step}`).toBe(true)
        if (existsSync(getScratchPaths(sdk).lock)) utimesSync(getScratchPaths(sdk).lock, 0, 0)
        const next = step % 2 === 0 ? 'apply' : 'revert'
        expect((await sdk.command(next)).code).toBe(0)
        expect(sdk.digest(), `${next} after step ${step}`).toEqual(finished[next])
        rmSync(sdk.directory, { recursive: true })
        cpSync(startProcess, sdk.directory, { recursive: true })
      }
      expect(step).toBeGreaterThan(2)
    },
  )

  it('a read-only directory is named at once and left as it was', async () => {
    const sdk = createFreshSdk()
    // Root may write anywhere, so root runs a copy of the command as nobody, who can reach only that copy.
    const copy = join(dirname(sdk.project), 'command')
    for (const path of ['package.json', 'dist', 'patches']) {
      cpSync(join(PACKAGE_ROOT, path), join(copy, path), { recursive: true })
    }
    chmodSync(dirname(sdk.project), 0o755)
    const before = sdk.digest()
    chmodSync(sdk.directory, 0o555)
    const uid = process.getuid?.() === 0 ? NOBODY : undefined
    const outcome = await sdk.runNode([join(copy, 'dist/cli.cjs'), 'apply'], {}, uid)
    chmodSync(sdk.directory, 0o755)
    expect(outcome).toMatchObject(expectFailure(/Cannot change the SDK's directory: EACCES/))
    expect(sdk.digest()).toEqual(before)
    expect((await sdk.command('apply')).code).toBe(0)
  })
})
