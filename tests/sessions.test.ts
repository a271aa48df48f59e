// The main cases of `run`, `enable` and a budget by import, with the real CLI. tests/run and tests/budget have the rest.
import { existsSync } from 'node:fs'
import { basename, join } from 'node:path'
import { expect, it } from 'vitest'
import { callBash, createRunner, NO_PLUGINS, STOPPED } from './budget-harness.js'
import { LATEST, useProject } from './harness.js'
import {
  addClaudeToPath,
  LONG_TASK,
  listChannels,
  listRuns,
  PRINT_COMMAND,
  RUN,
  runClaude,
  runCommand,
  startPlan,
} from './run/harness.js'

const { run } = createRunner(useProject(LATEST, 'stock'))

it('run: stops at the limit with exit code 75, stores the usage, and starts nothing while it is spent', async () => {
  const mock = await startPlan(70, LONG_TASK)
  const first = await runCommand(mock, [...RUN, '--label', 'nightly', '--', ...PRINT_COMMAND])
  expect(first).toMatchObject({ code: 75, stderr: expect.stringMatching(/spent until \d\d:\d\d: five_hour is at 90%/) })
  expect(first.stdout).toContain('five_hour is at 90%')
  const second = await runCommand(mock, [...RUN, '--', 'touch', 'started'])
  expect({
    code: second.code,
    hasStarted: existsSync(join(mock.home, 'started')),
    requests: mock.countRequests(),
    channels: listChannels(mock),
  }).toEqual({ code: 75, hasStarted: false, requests: 4, channels: [] })
  const { byLabel } = JSON.parse((await runCommand(mock, ['usage', 'work', '--by-label', '--json'])).stdout)
  expect(Object.keys(byLabel.five_hour.labels)).toEqual(['nightly'])
  expect(await listRuns(mock)).toMatchObject([
    { label: basename(mock.home), state: 'stopped', reason: 'limit', models: [] },
    {
      label: 'nightly',
      state: 'stopped',
      reason: 'limit',
      models: ['claude-sonnet-4-5'],
      sessionIds: [expect.any(String)],
    },
  ])
})

it('enable: holds claude -p with no wrapper, follows the saved budget, and disable ends that', async () => {
  const mock = await startPlan(70, LONG_TASK)
  addClaudeToPath(mock)
  expect(await runCommand(mock, ['enable', 'work', '--max', '80'])).toMatchObject({ code: 0 })
  expect(await runClaude(mock)).toMatchObject({ code: 1, stdout: expect.stringContaining('/plan-budget continue') })
  expect([mock.countRequests(), (await runClaude(mock, ['--version'])).code]).toEqual([2, 0])
  expect((await runCommand(mock, ['budget', 'work', '--max', '90'])).stdout).toContain('--max 90')
  await runClaude(mock)
  expect(mock.countRequests()).toBe(4)
  expect((await runCommand(mock, ['disable'])).code).toBe(0)
  expect((await runClaude(mock, ['-p', 'Other.'])).code).toBe(0)
  expect(await listRuns(mock)).toMatchObject(Array(2).fill({ label: basename(mock.home), state: 'stopped' }))
})

it.each([
  ['the interceptor', {}],
  ['hooks alone', NO_PLUGINS],
])('gate: by import with %s, a run waits for the reset, and stops at the limit after it', async (_name, options) => {
  const mock = await startPlan(60, [callBash('true', { repeat: 9 })], {}, { perResponse: 30, reset: '+3s' })
  const report = await run(mock, {
    name: 'work',
    budget: { maxPercent: 90, whenSpent: 'wait', maxWaitMs: 60_000 },
    ...options,
  })
  expect(mock.listRequests().map(({ usedPercent }) => usedPercent)).toEqual([60, 0, 30, 60])
  expect(report.results).toMatchObject([{ subtype: STOPPED, budget_stop: { reason: 'limit' } }])
  expect(await listRuns(mock)).toMatchObject([
    { state: 'stopped', reason: 'limit', waitedMs: expect.toSatisfy((value) => value > 1000) },
  ])
})
