// What users of 0.1.0 have: an SDK that it patched, its fixtures, and programs that follow its docs.
import { execFileSync } from 'node:child_process'
import { mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, it } from 'vitest'
import { loadFixtures } from '../conformance/fixture/load.js'
import { listProblems } from '../conformance/report/content.js'
import { runSuite } from '../conformance/suite.js'
import { digestDirectory } from '../scripts/lib/directory-digest.js'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { inspectCopy } from '../src/patching/inspect.js'
import { patchCopies, requireRange, revertCopies } from '../src/patching/operations.js'
import {
  createFixture,
  createResponse,
  LATEST,
  runForReport,
  runOnMock,
  SCRIPT_CLI,
  selectMatrix,
  serializeBehaviour,
  startTestMock,
  useProject,
} from './harness.js'

const RELEASED = '244c8d7'

describe.each(selectMatrix([LATEST], [SCRIPT_CLI]))('0.1.0 on %s', (version) => {
  const sdk = useProject(version, 'stock')
  const getOldPath = (path: string) => join(sdk.project, 'old', path)
  const applyReleasedPatch = () =>
    execFileSync('git', ['apply', getOldPath(`patches/${requireRange(sdk).patch}`)], { cwd: sdk.directory })
  beforeAll(() => {
    mkdirSync(getOldPath(''))
    const archive = execFileSync('git', ['archive', RELEASED, 'patches', 'fixtures', 'docs/examples'], {
      cwd: PACKAGE_ROOT,
      maxBuffer: 1e8,
    })
    execFileSync('tar', ['-x', '-C', getOldPath('')], { input: archive })
  })

  it('its patch is reverted byte for byte, also after an upgrade, and the library names the upgrade step', async () => {
    const published = digestDirectory(sdk.directory)
    applyReleasedPatch()
    expect(inspectCopy(sdk)).toBe('outdated')
    const { stderr } = await runOnMock(await startTestMock('one-shot'), join(sdk.project, 'budgeted.mjs'), ['{}'])
    expect(stderr).toContain('agent-sdk-rate-limits apply')
    await revertCopies([sdk])
    expect(digestDirectory(sdk.directory)).toEqual(published)

    applyReleasedPatch()
    await patchCopies([sdk])
    expect(inspectCopy(sdk)).toBe('patched')
    expect(
      await runForReport(
        await startTestMock(createFixture([createResponse(0.07)])),
        join(sdk.project, 'print-shapes.mjs'),
      ),
    ).toMatchObject({
      snapshot: 7,
    })
    await revertCopies([sdk])
    expect(digestDirectory(sdk.directory)).toEqual(published)
  })

  it('its examples still run', async () => {
    await patchCopies([sdk])
    const meter = await runOnMock(
      await startTestMock(createFixture([createResponse(0.07)])),
      getOldPath('docs/examples/meter.mjs'),
      ['One.'],
    )
    expect(meter).toMatchObject({ code: 0, stdout: expect.stringMatching(/^five_hour #\.{19} 7%/) })
    const tools = [{ name: 'Bash', input: { command: 'sleep 1' } }]
    const job = await runOnMock(
      await startTestMock(createFixture([createResponse(0.92, { tools }), createResponse(0.93)])),
      getOldPath('docs/examples/budget-job.mjs'),
      ['Work.'],
    )
    expect(job.code).toBe(75)
  })

  it.runIf(version === LATEST)('its fixtures all load, and those that have since changed still pass', async () => {
    const current = new Set(loadFixtures().map(serializeBehaviour))
    const fixtures = loadFixtures([getOldPath('fixtures')])
    expect(fixtures).toHaveLength(readdirSync(getOldPath('fixtures')).length - 1)
    // The others are today's, which the suite runs.
    const changed = fixtures.filter((fixture) => !current.has(serializeBehaviour(fixture)))
    await patchCopies([sdk])
    expect(listProblems(await runSuite({ ...sdk, route: 'patched' }, { fixtures: changed }))).toEqual([])
  })
})
