import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, expect, it } from 'vitest'
import { getBundledCli } from '../scripts/lib/development-sdk.js'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { callRead, startPlanMock } from './budget-harness.js'
import {
  COMMAND,
  createFixture,
  createResponse,
  LATEST,
  listTranscripts,
  runOnMock,
  runProcess,
  startTestMock,
  useProject,
} from './harness.js'

const sdk = useProject(LATEST, 'stock')
beforeAll(() => cpSync(join(PACKAGE_ROOT, 'docs/examples'), sdk.project, { recursive: true }))
const runExample = (mock, name: string, ...args: string[]) => runOnMock(mock, join(sdk.project, name), args)
const createRead = (repeat: number) => callRead({ repeat })

it('the meter draws each change with its pace, and the next run has it before any request', async () => {
  const mock = await startTestMock(createFixture([createResponse(0.07, {}, '+4h'), createResponse(0.5, {}, '+4h')]))
  const last = 'five_hour ##########.......... 50%, resets in 240 min, runs out in 60 min\n'
  const stdout = `five_hour ##.................. 7%, resets in 240 min\n${last}`
  expect(await runExample(mock, 'meter.mjs', 'One.', 'Two.')).toMatchObject({ code: 0, stdout })
  expect((await runExample(mock, 'meter.mjs')).stdout).toBe(last)
})

it('the job exits 75 when spent, makes no request while it is, and then resumes its session', async () => {
  const mock = await startPlanMock(88, { 'Work.': [createRead(2), { text: 'All done.' }] }, { routeByPrompt: false })
  for (let runs = 0; runs < 2; runs++) {
    expect(await runExample(mock, 'budget-job.mjs', 'Work.')).toMatchObject({
      code: 75,
      stdout: expect.stringContaining('spent'),
    })
    expect({ requests: mock.countRequests(), hasSessionFile: existsSync(join(mock.home, '.session')) }).toEqual({
      requests: 2,
      hasSessionFile: true,
    })
  }
  const session = readFileSync(join(mock.home, '.session'), 'utf8')
  mock.account.set('five_hour', 0)
  await runOnMock(mock, COMMAND, ['usage', 'work', '--forget'])
  expect(await runExample(mock, 'budget-job.mjs', 'Work.')).toMatchObject({ code: 0, stdout: 'All done.\n' })
  const transcripts = listTranscripts(mock)
  expect({ transcripts, hasSessionFile: existsSync(join(mock.home, '.session')) }).toEqual({
    transcripts: [expect.stringContaining(session)],
    hasSessionFile: false,
  })
})

it('the countdown mod can be tried headless', async () => {
  const { stdout } = await runExample(
    await startTestMock('one-shot'),
    'try-mod.mjs',
    join(sdk.project, 'countdown-mod'),
  )
  expect(stdout).toMatch(/^loaded: usage-events, countdown.*\nfive_hour is at 7% and resets in 300 min\n/)
})

/** Half of the week has passed, so a limit of 90 with a margin of 5 puts the pace line at 50. */
function startPacedPlan(percent: number, script: Record<string, object[]>) {
  const windows = { seven_day: { percent, perMillionTokens: 25, reset: '+3.5d' } }
  return startPlanMock(0, script, { account: { windows, overage: true, chargeAt: 'end', wholePoints: true } })
}
const HALF_POINT = { tokens: { input: 0, output: 4000 } }

it('the fleet stops a runaway task at its limit, finishes the others, and sums up by label', async () => {
  const mock = await startPacedPlan(10, {
    Runaway: [{ ...createRead(99), ...HALF_POINT }],
    Small: [
      { ...createRead(3), ...HALF_POINT },
      { ...HALF_POINT, text: 'All done.' },
    ],
  })
  const { code, stdout } = await runExample(mock, 'fleet.mjs', 'Runaway', 'Small', 'Small', 'Small')
  expect({ code, successCount: stdout.match(/^Small: success\n {2}All done\.$/gm)?.length }).toEqual({
    code: 75,
    successCount: 3,
  })
  expect(stdout).toMatch(/^Runaway: This run's limit was reached.*^seven_day \{ Runaway: [789].*Small: [56]/ms)
})

it('the fleet starts nothing while the week is further ahead of its line than it may wait', async () => {
  const mock = await startPacedPlan(70, { A: [createRead(2), {}] })
  const { code, stdout } = await runExample(mock, 'fleet.mjs', ...'AAAAA')
  expect({ code, requests: mock.countRequests() }).toEqual({ code: 75, requests: 1 })
  expect(stdout).toMatch(/pace limit is now 50%.*A: not started\nA: not started\n/s)
})

it('the cron line does the same for the CLI', async () => {
  const mock = await startPacedPlan(10, { 'Fix the failing tests.': [{ ...createRead(99), ...HALF_POINT }] })
  const [binDirectory, crontab] = [join(mock.home, '.local/bin'), readFileSync(join(sdk.project, 'crontab'), 'utf8')]
  for (const directory of [binDirectory, join(mock.home, 'project')]) mkdirSync(directory, { recursive: true })
  const programs = { 'agent-sdk-rate-limits': COMMAND, claude: getBundledCli(sdk), node: process.execPath }
  for (const [name, path] of Object.entries(programs)) symlinkSync(path, join(binDirectory, name))
  const env = { ...mock.env, PATH: /^PATH=(.*)/m.exec(crontab)[1].replace('/home/me', mock.home) }
  const line = /^0 1 \* \* \* (.*)/m.exec(crontab)[1]
  const { stdout, stderr } = await runProcess('/bin/sh', ['-c', line], { cwd: mock.home, env })
  expect(stderr).toContain("This run's limit was reached")
  expect(stdout).toMatch(/^nightly .* stopped \(run-limit\).* [789]\.\d$/m)
})
