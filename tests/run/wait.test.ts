// A wait under `run` survives what can happen during one.
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { assignAgent, callBash } from '../budget-harness.js'
import { COMMAND } from '../harness.js'
import { CLAUDE, CLAUDE_OPTIONS, getCli, PRINT_COMMAND, RUN, runCommand, startPlan } from './harness.js'

const WAITING_RUN = [...RUN, '--wait', '--']

it('wait: a header timeout is retried', async () => {
  const mock = await startPlan(0, [{ delayMs: 20_000 }, { text: 'All done.' }], { routeByPrompt: false, retries: 2 })
  expect(await runCommand(mock, [...WAITING_RUN, ...PRINT_COMMAND], { API_TIMEOUT_MS: '1500' })).toMatchObject({
    code: 0,
    stdout: 'All done.\n',
  })
})

it('wait: a throttling 429 goes to the CLI, and is not sent again in place', async () => {
  const mock = await startPlan(0, [{ status: 429, repeat: 9 }], { routeByPrompt: false })
  await runCommand(mock, [...WAITING_RUN, ...PRINT_COMMAND])
  expect(mock.countRequests()).toBe(1)
})

it('wait: a nested run outlasts the request timeout', async () => {
  const mock = await startPlan(85, [callBash(), { text: 'All done.' }], {}, { reset: '+4s' })
  const args = ['run', 'work', '--wait', '--', process.execPath, COMMAND, ...WAITING_RUN, ...PRINT_COMMAND]
  expect(await runCommand(mock, args, { API_TIMEOUT_MS: '2000' })).toMatchObject({ code: 0, stdout: 'All done.\n' })
})

it('wait: a forked skill as the first prompt waits', async () => {
  const responses = [{ subagents: [{ name: 'a' }] }, ...assignAgent('a', [callBash(), { text: 'All done.' }])]
  const mock = await startPlan(85, responses, {}, { reset: '+3s' })
  mkdirSync(join(mock.env.CLAUDE_CONFIG_DIR, 'skills/job'), { recursive: true })
  writeFileSync(
    join(mock.env.CLAUDE_CONFIG_DIR, 'skills/job/SKILL.md'),
    '---\ndescription: A job\ncontext: fork\n---\n[mock agent a]',
  )
  expect(await runCommand(mock, [...WAITING_RUN, CLAUDE, '-p', '/job', ...CLAUDE_OPTIONS])).toMatchObject({
    code: 0,
    stdout: 'All done.\n',
  })
  expect(mock.listRequests().map(({ usedPercent }) => usedPercent)).toEqual([85, 0])
})

it.for(['0.3.321', undefined])('wait: parallel subagents wait for 45 s, on release %s', async (version) => {
  const agents = ['a', 'b', 'c']
  const responses = [
    { subagents: agents.map((name) => ({ name })) },
    ...agents.flatMap((name) => assignAgent(name, [{}])),
    { text: 'All done.' },
  ]
  const mock = await startPlan(85, responses, {}, { reset: '+45s' })
  const cli = version ? await getCli(version) : CLAUDE
  expect(await runCommand(mock, [...WAITING_RUN, cli, ...PRINT_COMMAND.slice(1)])).toMatchObject({
    code: 0,
    stdout: 'All done.\n',
  })
  expect(mock.listRequests().map(({ usedPercent }) => usedPercent)).toEqual([85, 0, 5, 10, 15])
})
