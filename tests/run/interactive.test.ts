// An interactive session in tmux, which must be on PATH.
import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { waitUntil } from '../account-harness.js'
import { callBash } from '../budget-harness.js'
import { COMMAND } from '../harness.js'
import {
  addClaudeToPath,
  CLAUDE,
  CLAUDE_OPTIONS,
  listChannels,
  listRuns,
  runCommand,
  skipOnboarding,
  startPlan,
} from './harness.js'

const TMUX = execFileSync('sh', ['-c', 'command -v tmux'], { encoding: 'utf8' }).trim()

/** Starts `command` in a tmux server of its own, and sends the prompt. */
async function startSession(mock, command: string[]) {
  skipOnboarding(mock)
  const options = { cwd: mock.home, env: { ...mock.env, LANG: 'C.UTF-8' }, encoding: 'utf8' }
  const runTmux = (...args: string[]) => execFileSync(TMUX, ['-S', join(mock.home, 'tmux'), ...args], options)
  runTmux('new-session', '-d', '-x', '140', '-y', '30', ...command, ';', 'set', 'remain-on-exit', 'on')
  onTestFinished(() => void runTmux('kill-server'))
  const waitForScreen = (text: RegExp) =>
    expect.poll(() => runTmux('capture-pane', '-p'), { timeout: 40_000, interval: 100 }).toMatch(text)
  await waitForScreen(/❯/)
  const type = async (text: string) => {
    runTmux('send-keys', '-l', text)
    await waitForScreen(new RegExp(`❯\\s${text}`))
    runTmux('send-keys', 'Enter')
  }
  await type('Go.')
  return { waitForScreen, type }
}

const createRunCommand = (...options: string[]) => [
  ...[process.execPath, COMMAND, 'run', 'work', '--max', '90', ...options],
  ...['--', CLAUDE, ...CLAUDE_OPTIONS],
]

it('wait: a session pauses in place, shows why and until when, and goes on when the account has room', async () => {
  const mock = await startPlan(85, [callBash(), { text: 'All done.' }])
  const { waitForScreen } = await startSession(mock, createRunCommand('--wait'))
  await waitForScreen(/Paused until (\w+ )?\d\d:\d\d: five_hour is at 90%, and the limit is 90%/)
  const requestCount = mock.countRequests()
  mock.account.set('five_hour', 0)
  await runCommand(mock, ['run', 'work', '--max', '100', '--', CLAUDE, '-p', 'Other.'])
  await waitForScreen(/All done\./)
  await waitForScreen(/^(?!.*Paused)/s)
  expect(mock.countRequests()).toBeGreaterThan(requestCount)
})

it('run: a stopped session shows why, stays usable, and exits 75', async () => {
  const mock = await startPlan(85, [callBash('true', { repeat: 5 }), { text: 'All done.' }])
  const { waitForScreen, type } = await startSession(mock, createRunCommand())
  await waitForScreen(/The plan budget is spent until/)
  await type('/exit')
  await waitForScreen(/Pane is dead \(status 75/)
  expect({ paid: mock.countPaid(), channels: listChannels(mock) }).toEqual({ paid: 0, channels: [] })
})

it('slash-command: in an enabled session it shows the budget and ends a wait, and the run is recorded', async () => {
  const mock = await startPlan(85, [callBash(), { text: 'All done.' }])
  addClaudeToPath(mock)
  await runCommand(mock, ['enable', 'work', '--max', '90', '--wait'])
  const { waitForScreen, type } = await startSession(mock, [CLAUDE, ...CLAUDE_OPTIONS])
  await waitForScreen(/Paused until .*\/plan-budget continue/s)
  await type('/plan-budget')
  await waitForScreen(/five_hour: 9\d%, limit 90%/)
  expect(await listRuns(mock)).toMatchObject([{ state: 'waiting', reason: 'limit' }])
  await type('/plan-budget continue')
  await waitForScreen(/All done\./)
  await type('/exit')
  await waitUntil(() => listRuns(mock)).toMatchObject([{ state: 'finished' }])
  expect(mock.countPaid()).toBe(0)
})

it('run: a session that a person takes past a stop exits as its command does', async () => {
  const mock = await startPlan(80, [callBash('true', { repeat: 9 })])
  const { waitForScreen, type } = await startSession(mock, createRunCommand('--no-wrap-up'))
  await waitForScreen(/is spent until.*\/plan-budget\s+continue/s)
  await type('/plan-budget continue')
  await waitForScreen(/limits are lifted/)
  await type('Other.')
  await waitUntil(() => mock.listRequests().filter(({ step }) => step === 1)).toHaveLength(1)
  await type('/exit')
  await waitForScreen(/Pane is dead \(status 0/)
})

it('status-line: with the documented setting, interactive use reaches the account', async () => {
  const mock = await startPlan(20, [{ text: 'All done.' }], {}, { perResponse: 0 })
  const command = 'agent-sdk-rate-limits usage work --status-line'
  writeFileSync(join(mock.home, 'agent-sdk-rate-limits'), `#!/bin/sh\nexec node '${COMMAND}' "$@"\n`, { mode: 0o755 })
  writeFileSync(
    join(mock.env.CLAUDE_CONFIG_DIR, 'settings.json'),
    JSON.stringify({ statusLine: { type: 'command', command } }),
  )
  const env = { ...mock.env, PATH: mock.home + delimiter + mock.env.PATH }
  const { waitForScreen } = await startSession({ ...mock, env }, [CLAUDE, ...CLAUDE_OPTIONS])
  await waitForScreen(/5h 20% until/)
  await waitUntil(async () => (await runCommand(mock, ['usage', 'work', '--oneline'])).stdout).toMatch(/^5h 20% until/)
})
