// What users of 0.2.0 have: its examples, fixtures, patch and accounts, and its processes, which may still be running.
import { execFileSync } from 'node:child_process'
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { build } from 'esbuild'
import { beforeAll, expect, it, onTestFinished } from 'vitest'
import { loadFixtures } from '../conformance/fixture/load.js'
import { digestDirectory } from '../scripts/lib/directory-digest.js'
import { fileStore } from '../src/account/stores/file.js'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { inspectCopy } from '../src/patching/inspect.js'
import { patchCopies, requireRange, revertCopies } from '../src/patching/operations.js'
import { createReading, openClient, waitUntil } from './account-harness.js'
import { callRead, startPlanMock } from './budget-harness.js'
import { createTemporaryDirectory, LATEST, runOnMock, serializeBehaviour, startProcess, useProject } from './harness.js'

const RELEASED = '0991d99'
const sdk = useProject(LATEST, 'stock')
const getOldPath = (path: string) => join(sdk.project, 'old', path)

beforeAll(() => {
  mkdirSync(getOldPath(''))
  const paths = ['src', 'patches', 'fixtures', 'docs/examples']
  const archive = execFileSync('git', ['archive', RELEASED, ...paths], { cwd: PACKAGE_ROOT, maxBuffer: 1e8 })
  execFileSync('tar', ['-x', '-C', getOldPath('')], { input: archive })
  cpSync(getOldPath('docs/examples'), sdk.project, { recursive: true })
})

it('its examples still run', async () => {
  const mock = await startPlanMock(86, { A: [callRead(), {}], 'Work.': [callRead({ repeat: 9 })] })
  const runExample = (name: string, ...args: string[]) => runOnMock(mock, join(sdk.project, name), args)
  expect(await runExample('fleet.mjs', 'A')).toMatchObject({ code: 0, stdout: 'A: success\n' })
  expect(await runExample('meter.mjs')).toMatchObject({ code: 0, stdout: expect.stringContaining('88%') })
  expect(await runExample('budget-job.mjs', 'Work.')).toMatchObject({ code: 75 })
})

it('its fixtures all load, and behave as those that the suite runs', () => {
  const current = new Set(loadFixtures().map(serializeBehaviour))
  const fixtures = loadFixtures([getOldPath('fixtures')])
  expect(fixtures).toHaveLength(readdirSync(getOldPath('fixtures')).length - 1)
  expect(fixtures.filter((fixture) => !current.has(serializeBehaviour(fixture))).map(({ name }) => name)).toEqual([])
})

it('one of its processes shares readings with a new one, both ways, and keeps its ledger and leases', async () => {
  symlinkSync(join(PACKAGE_ROOT, 'node_modules'), getOldPath('node_modules'))
  writeFileSync(
    getOldPath('process.ts'),
    `import { createInterface } from 'node:readline'
    import { Membership } from './src/account/membership.js'
    import { openAccount } from './src/account/open.js'
    const account = await openAccount('work')
    account.onChange(({ rateLimits }) => console.log(rateLimits[0]?.percentUsed))
    console.log('ready')
    for await (const line of createInterface(process.stdin))
      new Membership(account).feed({ readings: [JSON.parse(line)] }, { beganAtMs: Date.now(), arrivedAtMs: Date.now() })`,
  )
  const outfile = getOldPath('process.mjs')
  const banner = { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" }
  const options = {
    define: { __filename: '"process.mjs"' },
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner,
    outfile,
  }
  await build({ ...options, entryPoints: [getOldPath('process.ts')] })
  const directory = createTemporaryDirectory()
  const env = { AGENT_SDK_RATE_LIMITS_HOME: directory }
  const { child, output } = startProcess(process.execPath, [outfile], { cwd: directory, env })
  onTestFinished(() => void child.kill())
  await waitUntil(() => output.stdout + output.stderr).toBe('ready\n')

  const { report, getPercents, client } = await openClient(fileStore(directory))
  const leases = [{ id: 'lease', type: 'reservation', expiresAtMs: Date.now() + 20_000 }]
  client.update((record) => ({ ...record, leases }))
  await report(10)
  await waitUntil(() => output.stdout).toContain('10\n')
  child.stdin.write(`${JSON.stringify(createReading(95))}\n`)
  await waitUntil(getPercents).toEqual({ five_hour: 95 })
  expect(client.account.check({ maxPercent: 90 }).state).toBe('spent')
  expect(JSON.parse(await fileStore(directory).read('work'))).toMatchObject({ leases, estimate: { meters: [{}] } })
  expect(output.stderr).toBe('')
})

it('its patch is upgraded, and then reverted byte for byte', async () => {
  const published = digestDirectory(sdk.directory)
  execFileSync('git', ['apply', getOldPath(`patches/${requireRange(sdk).patch}`)], { cwd: sdk.directory })
  expect(inspectCopy(sdk)).toBe('outdated')
  await patchCopies([sdk])
  expect(inspectCopy(sdk)).toBe('patched')
  await revertCopies([sdk])
  expect(digestDirectory(sdk.directory)).toEqual(published)
})
