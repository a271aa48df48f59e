import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { buildSync } from 'esbuild'
import { describe, expect, it } from 'vitest'
import { createBareEnvironment } from '../conformance/mock/environment.js'
import { digestDirectory } from '../scripts/lib/directory-digest.js'
import { listTypeErrors } from '../scripts/lib/typecheck.js'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { patchCopies } from '../src/patching/operations.js'
import {
  createFixture,
  createResponse,
  createTemporaryDirectory,
  LATEST,
  NATIVE_WITH_PRELOAD,
  runForReport,
  runOnMock,
  runProcess,
  SCRIPT_CLI,
  selectMatrix,
  startTestMock,
  useProject,
} from './harness.js'

describe.each(selectMatrix([SCRIPT_CLI, LATEST], [NATIVE_WITH_PRELOAD]))('by-import on %s', (version) => {
  const sdk = useProject(version, 'stock')
  const listMessageTypes = async () =>
    (
      await runForReport(
        await startTestMock(createFixture([createResponse(0.07)])),
        join(sdk.project, 'budgeted.mjs'),
        ['{}'],
      )
    ).types

  it.each(version === LATEST ? ['NodeNext', 'Bundler'] : selectMatrix(['NodeNext'], ['Bundler']))(
    'has types under %s',
    (resolution) => {
      const file = join(sdk.project, 'library-types.mts')
      cpSync(join(PACKAGE_ROOT, 'fixtures/low-usage.json'), join(sdk.project, 'fixture.json'))
      const source = readFileSync(file, 'utf8')
      const own = join(sdk.project, `${resolution}.mts`)
      // This release has no prewarm(), and does not declare its startup().
      writeFileSync(own, version === LATEST ? source : source.replace(/^.*\/\/ newest only\n/gm, ''))
      expect(listTypeErrors([own], resolution)).toEqual([])
    },
  )

  it('changes no file, and on a patched SDK gives the same messages, once', async () => {
    const before = digestDirectory(sdk.directory)
    const onStock = await listMessageTypes()
    expect(onStock.filter((type) => type.startsWith('rate_limit')).sort()).toEqual([
      'rate_limit_event',
      'rate_limits_snapshot',
    ])
    expect(digestDirectory(sdk.directory)).toEqual(before)
    await patchCopies([sdk])
    expect(await listMessageTypes()).toEqual(onStock)
  })
})

describe('no-silent-option', () => {
  const sdk = useProject(LATEST)

  it('each invalid option throws before any process starts', async () => {
    const mock = await startTestMock(createFixture([{}]))
    const { messages, spawned } = await runForReport(mock, join(sdk.project, 'invalid-options.mjs'))
    expect(messages).toEqual(
      [
        /rateLimits.account needs the library: import \{ query \} from 'agent-sdk-rate-limits'/,
        /rateLimits.budget needs the library/,
        /rateLimits has no option "budgett"/,
        /rateLimits.snapshots takes true or false/,
        /must be what `await openAccount\(name\)` gives/,
        /budget has no option "maxPercentage"/,
        /names no window in "weekly"/,
        /0.9 looks like a fraction: write 90/,
        /maxPercent.five_hour needs a percentage/,
        /whenSpent takes "stop" or "wait"/,
        /maxWaitMs needs a number/,
        /budget must be an object/,
        /promptSuggestions/,
        /--bare/,
        /"seven_day_opsu".*seven_day_opus/,
        /maxRunPercent needs a percentage/,
        /label can have 200 characters, and has 201/,
      ].map((pattern) => expect.stringMatching(pattern)),
    )
    expect(spawned).toBe(0)
  })

  it('a bundled host keeps its budget and its account', async () => {
    const outfile = join(sdk.project, 'bundle.mjs')
    buildSync({
      entryPoints: [join(sdk.project, 'budgeted.mjs')],
      outfile,
      bundle: true,
      format: 'esm',
      platform: 'node',
    })
    const mock = await startTestMock(createFixture([createResponse(0.95)]))
    const spec = JSON.stringify({ name: 'work', budget: { maxPercent: 90 } })
    await runOnMock(mock, outfile, [spec])
    expect((await runForReport(mock, outfile, [spec])).results).toMatchObject([{ subtype: 'error_plan_budget' }])
  })
})

describe('weight', () => {
  it('/account and /redis load without the SDK', async () => {
    const directory = createTemporaryDirectory()
    for (const path of ['package.json', 'dist/library'])
      cpSync(join(PACKAGE_ROOT, path), join(directory, path), { recursive: true })
    const source = `import { openAccount, pace } from 'agent-sdk-rate-limits/account'; import 'agent-sdk-rate-limits/redis'
      console.log((await openAccount('work')).current().plan.state, typeof pace)`
    const outcome = await runProcess(process.execPath, ['--input-type=module', '-e', source], {
      cwd: directory,
      env: createBareEnvironment(directory),
    })
    expect(outcome).toMatchObject({ stdout: 'unknown function\n', stderr: '' })
  })

  it('the library holds nothing of the command, the suite or the patching code', () => {
    const directory = join(PACKAGE_ROOT, 'dist/library')
    const sources = readdirSync(directory).flatMap(
      (file) => readFileSync(join(directory, file), 'utf8').match(/^\/\/ \S+\.ts$/gm) ?? [],
    )
    expect(sources).toContain('// src/budget/admission-controller.ts')
    expect(sources.filter((line) => /cli\/|conformance\/|patching\//.test(line))).toEqual([])
  })
})
