import { setTimeout as sleep } from 'node:timers/promises'
import { expect, it } from 'vitest'
import { waitUntil } from '../account-harness.js'
import { assignAgent, callBash } from '../budget-harness.js'
import { listProcessesWithHome } from '../harness.js'
import {
  CLAUDE,
  LONG_TASK,
  listRuns,
  ONE_POINT,
  PRINT_COMMAND,
  RUN,
  runCommand,
  startCommand,
  startMeteredPlan,
  startPlan,
  toShellCommand,
} from './harness.js'

it.for([
  [
    'that streams on for 12 s after its tool call',
    [callBash('true', { ...ONE_POINT, holdMs: 12_000 }), callBash('true', { ...ONE_POINT, repeat: 6 }), ONE_POINT],
    {},
  ],
  [
    'of parallel subagents',
    [
      { subagents: [{ name: 'a' }, { name: 'b' }], ...ONE_POINT },
      ...['a', 'b'].flatMap((name) => assignAgent(name, [callBash('true', { ...ONE_POINT, repeat: 2 }), ONE_POINT])),
      ONE_POINT,
    ],
    {},
  ],
  ["under a Team login's guard", [callBash('true', { ...ONE_POINT, repeat: 7 }), ONE_POINT], { login: 'team' }],
])('settlement: a response %s counts once', async ([_name, responses, rest]) => {
  const mock = await startMeteredPlan(responses, rest)
  await runCommand(mock, [...RUN, '--', ...PRINT_COMMAND])
  const [{ points }] = await listRuns(mock)
  expect([mock.account.percentOf('five_hour'), points.five_hour]).toEqual([80, expect.closeTo(8, -0.4)])
})

it('settlement: requests without tools count, across the sessions of one command', async () => {
  const mock = await startMeteredPlan([])
  const script = `for job in 1 2 3; do ${toShellCommand([CLAUDE, '-p', 'Go.', '--tools', ''])}; done`
  await runCommand(mock, [...RUN, '--', 'sh', '-c', script])
  const { estimate } = JSON.parse(await mock.readAccount())
  // The mock's 10 output tokens, weighted.
  expect(estimate.costs.map(({ output }) => output)).toEqual(Array(3).fill(expect.closeTo(75e-6, 8)))
})

it('settlement: resuming an expensive session costs nothing', async () => {
  const mock = await startPlan(10, [{ tokens: { output: 600_000 } }], {}, { perResponse: 0 })
  const sessionId = '11111111-1111-4111-8111-111111111111'
  await runCommand(mock, ['run', 'earlier', '--', ...PRINT_COMMAND, '--session-id', sessionId])
  const { code, stderr } = await runCommand(mock, [...RUN, '--', CLAUDE, '-p', 'Other.', '--resume', sessionId])
  expect([code, (await listRuns(mock))[0].points.five_hour]).toEqual([0, expect.closeTo(0, 1)])
  expect(stderr).toContain('The account "work" is new. There are also: "earlier"')
})

it('probe: a login that can refresh pays nothing on a new account at 100%', async () => {
  const mock = await startPlan(100, LONG_TASK, { login: 'subscription' })
  expect([(await runCommand(mock, ['run', 'work', '--', ...PRINT_COMMAND])).code, mock.countRequests()]).toEqual([
    75, 0,
  ])
})

it("payer: a gateway with a placeholder key is held on the plan's headers", async () => {
  const mock = await startPlan(70, LONG_TASK, { login: 'api-key' })
  expect([
    (await runCommand(mock, [...RUN, '--when-unknown', 'run', '--', ...PRINT_COMMAND])).code,
    mock.countRequests(),
  ]).toEqual([75, 4])
})

it('settlement: a reading that arrives after 25 s of SIGSTOP is recorded', async () => {
  const mock = await startPlan(100, [callBash('true', { delayMs: 2000, repeat: 9 })])
  const { child, ended } = startCommand(mock, ['run', 'work', '--', ...PRINT_COMMAND])
  child.stdin.end()
  await waitUntil(() => mock.readAccount(), 30_000).toContain('"probe"')
  const pids = listProcessesWithHome(mock.home)
  for (const pid of pids) process.kill(Number(pid), 'SIGSTOP')
  await sleep(25_000)
  for (const pid of pids) process.kill(Number(pid), 'SIGCONT')
  expect([(await ended).code, mock.countPaid()]).toEqual([75, 1])
})
