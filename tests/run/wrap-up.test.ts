// Wrapping up, with the real CLI and a scripted model that follows the note.
import { readFileSync } from 'node:fs'
import { describe, expect, it } from 'vitest'
import { callBash, createRunner, NO_PLUGINS, STOPPED } from '../budget-harness.js'
import { LATEST, listTranscripts, useProject } from '../harness.js'
import {
  addClaudeToPath,
  ONE_POINT,
  PRINT_COMMAND,
  RUN,
  runClaude,
  runCommand,
  startMeteredPlan,
  toShellCommand,
} from './harness.js'

const WORK = callBash('true', { ...ONE_POINT, repeat: 40 })
const FINISH = [
  { subagents: [{ name: 'late' }], ...ONE_POINT },
  callBash('true', ONE_POINT),
  { text: 'The summary.', ...ONE_POINT },
]
const NOTE = 'nearly spent: only a few more'

function startPlan(rest = {}) {
  const steps = [
    { prompt: 'Go.', responses: [WORK] },
    { prompt: 'Go on.', responses: [{ text: 'Working again.' }] },
    { after: NOTE, responses: FINISH },
  ]
  return startMeteredPlan([], { steps, ...rest })
}
const readTranscripts = (mock) =>
  listTranscripts(mock)
    .map((file) => readFileSync(file, 'utf8'))
    .join()

function expectFinished(mock) {
  expect(mock.listRequests().filter(({ step }) => step === 2)).toHaveLength(3)
  expect(mock.account.percentOf('five_hour')).toBeCloseTo(87, -0.8)
  expect(readTranscripts(mock)).toContain('No subagent can start')
}

describe('by import', () => {
  const { run } = createRunner(useProject(LATEST, 'stock'))

  it.each([
    ['the interceptor', {}, {}],
    ['hooks alone', NO_PLUGINS, {}],
    ['a Team login', {}, { login: 'team' }],
  ])(
    'wrap-up: with %s the turn ends with its summary, and goes on working after the reset',
    async (_name, options, fixture) => {
      const mock = await startPlan(fixture)
      const spec = { name: 'work', budget: { maxPercent: 90, wrapUp: true }, ...options }
      const { results, sessionId } = await run(mock, spec)
      expect(results).toMatchObject([{ subtype: STOPPED, budget_stop: { reason: 'limit', summary: 'The summary.' } }])
      expectFinished(mock)
      mock.account.set('five_hour', 0)
      await runCommand(mock, ['usage', 'work', '--forget'])
      expect((await run(mock, { ...spec, prompt: 'Go on.', resume: sessionId })).results).toMatchObject([
        { result: 'Working again.' },
      ])
      expect(readTranscripts(mock)).toContain('has room again')
    },
  )
})

it.each(['token', 'team'])(
  "wrap-up: under run with a %s login the result is the CLI's own, and the next session is refused",
  async (login) => {
    const mock = await startPlan({ login })
    const { code, stdout } = await runCommand(mock, [
      ...RUN,
      '--wrap-up',
      '--',
      'sh',
      '-c',
      `${toShellCommand(PRINT_COMMAND)} && ${toShellCommand(PRINT_COMMAND)}`,
    ])
    expect({ code, stdout }).toEqual({ code: 75, stdout: expect.stringMatching(/^The summary\.\n.*budget is spent/) })
    expectFinished(mock)
  },
)

it('wrap-up: an enabled headless session gets the note only if the budget asks for it', async () => {
  const mock = await startPlan()
  addClaudeToPath(mock)
  await runCommand(mock, ['enable', 'work', '--max', '80'])
  await runClaude(mock)
  expect(readTranscripts(mock)).not.toContain('<plan-budget>')
  await runCommand(mock, ['budget', 'work', '--max', '90', '--wrap-up'])
  expect((await runClaude(mock)).stdout).toBe('The summary.\n')
})
