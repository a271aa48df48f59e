// No session beneath `run` goes on without its budget.
import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { waitUntil } from '../account-harness.js'
import { callBash } from '../budget-harness.js'
import { listProcessesWithHome, runProcess } from '../harness.js'
import {
  addClaudeToPath,
  CLAUDE,
  CLAUDE_OPTIONS,
  getCli,
  LONG_TASK,
  listChannels,
  PRINT_COMMAND,
  RUN,
  runCommand,
  startCommand,
  startPlan,
  toShellCommand,
  writePlugin,
  writeSettings,
} from './harness.js'

const SLOW_TASK = [callBash('true', { repeat: 40, delayMs: 1500 })]
const runScript = (mock, script: string, options: string[] = [], env = {}) =>
  runCommand(mock, [...RUN, ...options, '--', 'sh', '-c', script], env)
const waitForSessions = (mock) => waitUntil(() => listProcessesWithHome(mock.home), 30_000).toEqual([])

const writeStartPlugin = (mock, script: string) =>
  writePlugin(mock, 'session.start', `await $.process.run(['sh', '-c', '${script}'])`)

describe.each([
  ['2.1.321', 'token'],
  ['2.1.321', 'team'],
  ['the newest CLI', 'token'],
  ['the newest CLI', 'team'],
])('on %s with a %s login', (name, login) => {
  async function start(responses = LONG_TASK) {
    const mock = await startPlan(70, responses, { login })
    addClaudeToPath(mock, name === '2.1.321' ? await getCli('0.3.321') : CLAUDE)
    return mock
  }
  const command = ['claude', ...PRINT_COMMAND.slice(1)]

  it("is held when the user's settings replace the plugin variable, and their plugin loads too", async () => {
    const mock = await start()
    writeSettings(mock, { env: { CLAUDE_CODE_PLUGIN_DIRS: writeStartPlugin(mock, 'touch loaded') } })
    const direct = await runCommand(mock, ['run', 'work', '--max', '80', '--', ...command])
    const { code } = await runScript(mock, toShellCommand(command))
    expect([direct.code, code, mock.countRequests(), existsSync(join(mock.home, 'loaded'))]).toEqual([75, 75, 4, true])
  })

  it('is held with a colon in TMPDIR, and a loop is ended after three refusals', async () => {
    const mock = await start()
    mkdirSync(join(mock.home, 'a:b'))
    const { code, stderr } = await runScript(mock, `while true; do ${toShellCommand(command)}; done`, [], {
      TMPDIR: join(mock.home, 'a:b'),
    })
    expect({ code, requests: mock.countRequests() }).toEqual({ code: 75, requests: 4 })
    expect(stderr).toContain('Three sessions in a row')
    await waitForSessions(mock)
  })

  it('keeps the budget if it starts after run has exited', async () => {
    const mock = await start()
    await runScript(mock, `(sleep 1; ${toShellCommand(command)}) > output 2>&1 &`)
    await waitForSessions(mock)
    expect([mock.countRequests(), readFileSync(join(mock.home, 'output'), 'utf8')]).toEqual([
      4,
      expect.stringContaining('is at 90%'),
    ])
  })
})

it.each([
  [
    'is too old',
    async () => toShellCommand([await getCli('0.3.220'), ...PRINT_COMMAND.slice(1)]),
    /2\.1\.220 .*Update it to 2\.1\.321/,
  ],
  [
    'loses the variable',
    () => `env -u CLAUDE_CODE_PLUGIN_DIRS ${toShellCommand(PRINT_COMMAND)}`,
    /did not pass on CLAUDE_CODE_PLUGIN_DIRS/,
  ],
  [
    'is an orphan under --safe-mode',
    () => `(${toShellCommand(PRINT_COMMAND)} --safe-mode &); sleep 30`,
    /no plugin under --safe-mode/,
  ],
])('a session that %s is ended within 3 s, also after one that connected', async (_name, createScript, cause) => {
  const mock = await startPlan(0, SLOW_TASK)
  const { code, stderr } = await runScript(mock, `${toShellCommand([CLAUDE, '-p', 'Other.'])}; ${await createScript()}`)
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(cause) })
  expect(mock.countRequests()).toBeLessThanOrEqual(3)
  await waitForSessions(mock)
})

it('--when-unknown run lets such a session go on, with the warning', async () => {
  const mock = await startPlan(0, [{ delayMs: 2500 }])
  const result = await runScript(mock, `env -u CLAUDE_CODE_PLUGIN_DIRS ${toShellCommand(PRINT_COMMAND)}`, [
    '--when-unknown',
    'run',
  ])
  expect(result).toMatchObject({ code: 0, stdout: 'Done.\n', stderr: expect.stringContaining('has no budget') })
})

it('ends neither a session that is slow to start nor one that is not beneath it', async () => {
  const mock = await startPlan(0, [{ delayMs: 3000 }])
  const script = `CLAUDE_CODE_PLUGIN_DIRS='${writeStartPlugin(mock, 'sleep 3')}':$CLAUDE_CODE_PLUGIN_DIRS ${toShellCommand(PRINT_COMMAND)}`
  const beneath = runScript(mock, script)
  await waitUntil(() => listChannels(mock)).toHaveLength(1)
  const results = await Promise.all([
    beneath,
    runProcess(CLAUDE, PRINT_COMMAND.slice(1), { cwd: mock.home, env: mock.env }),
  ])
  expect(results).toMatchObject(Array(2).fill({ code: 0, stdout: 'Done.\n' }))
})

it('a session keeps the budget when a cleaner empties the temporary directory, and when run is killed', async () => {
  const mock = await startPlan(70, [callBash('touch first; sleep 1'), callBash('touch second; sleep 1'), ...LONG_TASK])
  const { child, output } = startCommand(mock, [...RUN, '--', ...PRINT_COMMAND])
  child.stdin.end()
  await waitUntil(() => existsSync(join(mock.home, 'first'))).toBe(true)
  for (const name of listChannels(mock)) rmSync(join(mock.home, name), { recursive: true })
  await waitUntil(() => existsSync(join(mock.home, 'second'))).toBe(true)
  child.kill('SIGKILL')
  await waitForSessions(mock)
  expect([mock.countRequests(), output.stdout]).toEqual([4, expect.stringContaining('is at 90%')])
})

it('a script cannot start a background session', async () => {
  const mock = await startPlan(70, LONG_TASK)
  const { code, stderr } = await runScript(mock, toShellCommand([CLAUDE, '--bg', 'Go.', ...CLAUDE_OPTIONS]))
  expect({ code, stderr, requests: mock.countRequests() }).toEqual({
    code: 1,
    stderr: expect.stringContaining('disabled'),
    requests: 0,
  })
})

it('a run in the environment of one that has ended is an ordinary run', async () => {
  const mock = await startPlan(70, LONG_TASK)
  const printEnvironment = [process.execPath, '-p', 'JSON.stringify(process.env)']
  const env = JSON.parse(
    (await runCommand(mock, ['run', 'work', '--max', '75', '--label', 'old', '--', ...printEnvironment])).stdout,
  )
  await runCommand(mock, [...RUN, '--label', 'new', '--', ...PRINT_COMMAND], env)
  const { byLabel } = JSON.parse((await runCommand(mock, ['usage', 'work', '--by-label', '--json'])).stdout)
  expect([mock.countRequests(), Object.keys(byLabel.five_hour.labels)]).toEqual([4, ['new']])
})
