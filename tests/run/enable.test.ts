// `enable`, in a configuration directory that the mock has created.
import { copyFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it, onTestFinished } from 'vitest'
import { installSelf } from '../../scripts/lib/install-self.js'
import { waitUntil } from '../account-harness.js'
import { callBash, createRunner, NO_PLUGINS } from '../budget-harness.js'
import { COMMAND, LATEST, listProcessesWithHome, runOnMock, runProcess, startProcess, useProject } from '../harness.js'
import {
  addClaudeToPath,
  CLAUDE,
  CLAUDE_OPTIONS,
  getCli,
  LONG_TASK,
  listRuns,
  ONE_POINT,
  PRINT_COMMAND,
  runClaude,
  runCommand,
  skipOnboarding,
  startMeteredPlan,
  startPlan,
  toShellCommand,
  writePlugin,
  writeSettings,
} from './harness.js'

const ENABLE = ['enable', 'work', '--max', '90']
const WAY_OUT = 'claude plugin disable plan-budget@agent-sdk-rate-limits-local'
const sdk = useProject(LATEST, 'stock')
const readSettings = (mock) => JSON.parse(readFileSync(join(mock.env.CLAUDE_CONFIG_DIR, 'settings.json'), 'utf8'))

async function enable(mock, options: string[] = [], cli = CLAUDE) {
  addClaudeToPath(mock, cli)
  expect(await runCommand(mock, [...ENABLE, ...options])).toMatchObject({ code: 0, stderr: '' })
  return mock
}

describe('enable', () => {
  it.each([
    ['2.1.321', 'token'],
    ['2.1.321', 'team'],
    ['the newest CLI', 'team'],
  ])('holds claude -p on %s with a %s login', async (name, login) => {
    const cli = name === '2.1.321' ? await getCli('0.3.321') : CLAUDE
    const mock = await enable(await startPlan(70, LONG_TASK, { login }), [], cli)
    expect([(await runClaude(mock, undefined, {}, cli)).stdout, mock.countRequests()]).toEqual([
      expect.stringContaining('is at 90%'),
      4,
    ])
    await waitUntil(() => listRuns(mock)).toMatchObject([{ state: 'stopped' }])
  })

  it('holds a stock SDK program after the package is deleted, and touches no other setting or directory', async () => {
    const mock = await startPlan(70, LONG_TASK)
    addClaudeToPath(mock)
    writeSettings(mock, { cleanupPeriodDays: 7 })
    const installed = installSelf(join(mock.home, 'project'))
    expect((await runOnMock(mock, join(installed, 'dist/cli.cjs'), ENABLE)).code).toBe(0)
    rmSync(join(mock.home, 'project'), { recursive: true })
    const program = `import { query } from '@anthropic-ai/claude-agent-sdk'
      for await (const message of query({ prompt: 'Go.', options: { allowedTools: ['Bash'] } }));`
    writeFileSync(join(sdk.project, 'stock.mjs'), program)
    await runOnMock(mock, join(sdk.project, 'stock.mjs'))
    expect(mock.countRequests()).toBe(4)
    expect((await runClaude(mock, ['-p', 'Other.'], { CLAUDE_CONFIG_DIR: join(mock.home, 'second') })).code).toBe(0)
    await runCommand(mock, ['disable'])
    expect(readSettings(mock)).toEqual({ cleanupPeriodDays: 7, enabledPlugins: {}, extraKnownMarketplaces: {} })
    expect((await runCommand(mock, ['budget', 'work', '--json'])).stdout).toBe('{"budget":{"maxPercent":90}}\n')
  })

  it('holds a background session', async () => {
    const mock = await enable(await startPlan(70, LONG_TASK, { login: 'subscription' }), ['--no-wrap-up'])
    onTestFinished(() => {
      for (const pid of listProcessesWithHome(mock.home)) process.kill(Number(pid), 'SIGKILL')
    })
    skipOnboarding(mock)
    expect(await runClaude(mock, ['--bg', 'Go.', ...CLAUDE_OPTIONS])).toMatchObject({ code: 0 })
    await waitUntil(async () => (await runCommand(mock, ['usage', 'work', '--oneline'])).stdout, 40_000).toContain(
      '5h 9',
    )
    await expect(waitUntil(() => mock.account.percentOf('five_hour'), 3000).toBeGreaterThan(95)).rejects.toThrow()
  })

  it('an upgrade reaches new sessions, and one that is running keeps the budget', async () => {
    const mock = await enable(
      await startPlan(70, [callBash('touch started; while [ ! -e go ]; do sleep 0.1; done'), ...LONG_TASK]),
    )
    const running = runClaude(mock)
    await waitUntil(() => existsSync(join(mock.home, 'started'))).toBe(true)
    const installed = installSelf(join(mock.home, 'project'))
    const host = join(installed, 'dist/host.cjs')
    writeFileSync(host, `require('fs').writeFileSync('upgraded', '');${readFileSync(host, 'utf8')}`)
    expect((await runOnMock(mock, join(installed, 'dist/cli.cjs'), ['enable', 'work'])).stdout).toContain('--max 90')
    writeFileSync(join(mock.home, 'go'), '')
    await running
    await runClaude(mock)
    expect([mock.countRequests(), existsSync(join(mock.home, 'upgraded'))]).toEqual([4, true])
  })
})

describe('where the plugin cannot work, no request is made, and the way out works', () => {
  async function expectRefusal(mock, cause: string, cli = CLAUDE) {
    const { stdout, stderr } = await runClaude(
      mock,
      ['-p', 'Other.', '--output-format', 'stream-json', '--verbose'],
      {},
      cli,
    )
    expect([stdout + stderr, mock.countRequests()]).toEqual([
      expect.stringMatching(new RegExp(`${cause}.*${WAY_OUT}`)),
      0,
    ])
    await runClaude(mock, WAY_OUT.split(' ').slice(1))
    expect([(await runClaude(mock, ['-p', 'Other.'], {}, cli)).code, mock.countRequests()]).toEqual([0, 1])
  }

  it.each(['token', 'team'])('Node has moved, with a %s login', async (login) => {
    const mock = await startPlan(0, [], { login })
    addClaudeToPath(mock)
    const node = join(mock.home, 'node')
    copyFileSync(process.execPath, node)
    await runProcess(node, [COMMAND, ...ENABLE], {
      cwd: mock.home,
      env: { ...mock.env, LD_LIBRARY_PATH: join(process.execPath, '../../lib') },
    })
    rmSync(node)
    await expectRefusal(mock, 'host cannot be reached')
  })

  it('the store cannot be written', async () => {
    const mock = await enable(await startPlan(0, []))
    rmSync(mock.env.AGENT_SDK_RATE_LIMITS_HOME, { recursive: true })
    writeFileSync(mock.env.AGENT_SDK_RATE_LIMITS_HOME, '')
    await expectRefusal(mock, 'store fails')
  })

  it('the CLI is too old', async () => {
    await expectRefusal(await enable(await startPlan(0, [])), 'needs Claude Code 2.1.321', await getCli('0.3.270'))
  })
})

describe('beside run and the library, a request is recorded once', () => {
  const { run } = createRunner(sdk)
  const query = { name: 'work', label: 'own', settingSources: ['user'] }

  it.each([
    ['run', (mock) => runCommand(mock, ['run', 'work', '--max', '95', '--label', 'own', '--', ...PRINT_COMMAND])],
    ['a query with a budget', (mock) => run(mock, { ...query, budget: { maxPercent: 95 } })],
    ['a query with hooks alone', (mock) => run(mock, { ...query, budget: { maxPercent: 95 }, ...NO_PLUGINS })],
    ['a query with no budget', (mock) => run(mock, { ...query, budget: undefined }), 90],
  ])('%s', async (_name, start, limit = 95) => {
    const mock = await enable(await startMeteredPlan([callBash('true', { ...ONE_POINT, repeat: 40 })]))
    await start(mock)
    const { costs, meters } = JSON.parse(await mock.readAccount()).estimate
    expect({
      count: costs.reduce((total, { count }) => total + count, 0),
      labels: meters[0].labels.map(([label]) => label),
    }).toEqual({ count: mock.countRequests(), labels: ['own'] })
    expect(mock.account.percentOf('five_hour')).toBeCloseTo(limit - 2, -0.7)
    expect(await listRuns(mock)).toMatchObject([{ label: 'own' }])
  })
})

describe('saved-budget', () => {
  it('a tool of a limited session cannot lift the limit', async () => {
    const attempts = [
      ['budget', 'work', '--max', '99'],
      ['disable'],
      ['enable', 'other'],
      ['usage', 'work', '--remove'],
    ]
    const script = attempts
      .map((args) => `${toShellCommand([process.execPath, COMMAND, ...args])} 2>> errors`)
      .join('; ')
    const mock = await enable(await startPlan(0, [callBash(script), {}]))
    await runClaude(mock)
    expect(readFileSync(join(mock.home, 'errors'), 'utf8').match(/does not lift its own limit/g)).toHaveLength(4)
    expect((await runCommand(mock, ['budget', 'work'])).stdout).toContain('--max 90')
  })

  it('one command ends the wait of a session, which usage and runs show', async () => {
    const mock = await enable(await startPlan(85, [callBash(), { text: 'All done.' }]), [
      '--wait',
      '--label',
      '\u001b[2Jnight',
    ])
    const waiting = runClaude(mock)
    await waitUntil(async () => (await runCommand(mock, ['usage', 'work'])).stdout).toContain('Runs: 1 waiting.')
    const { stdout } = await runCommand(mock, ['runs', 'work', '--since', '1h'], { COLUMNS: '40' })
    expect(stdout).toMatch(/^\uFFFD\[2Jnight\n.*waiting \(limit\) until/s)
    expect(stdout.split('\n').filter((line) => line.length > 40)).toEqual([])
    await runCommand(mock, ['budget', 'work', '--no-max'])
    expect((await waiting).stdout).toBe('All done.\n')
    expect((await runCommand(mock, ['usage', 'work', '--remove'])).code).toBe(0)
    expect((await runCommand(mock, ['usage', '--list'])).stdout).toBe('')
  })

  it('slash-command: another plugin cannot lift the limit', async () => {
    const mock = await enable(await startPlan(85, [callBash(), {}]))
    const call =
      "$.command.run({ command: 'plan-budget', args: 'continue' }).then(({ text }) => $.fs.write('reply', text))"
    const directory = writePlugin(mock, 'turn.complete', `$.clock.after(10, () => ${call})`)
    const { child } = startProcess(
      CLAUDE,
      ['-p', '--input-format', 'stream-json', '--output-format', 'stream-json', '--verbose', '--plugin-dir', directory],
      { cwd: mock.home, env: mock.env },
    )
    onTestFinished(() => void child.kill())
    child.stdin.write(`${JSON.stringify({ type: 'user', message: { role: 'user', content: 'Other.' } })}\n`)
    await waitUntil(() => readFileSync(join(mock.home, 'reply'), 'utf8')).toContain('Only the person')
  })
})
