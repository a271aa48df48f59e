// `run` with the real CLI and no terminal.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { getBundledCli, getStockRelease } from '../../scripts/lib/development-sdk.js'
import { callBash } from '../budget-harness.js'
import { COMMAND, LATEST, NATIVE_WITH_PRELOAD, useProject } from '../harness.js'
import {
  CLAUDE,
  CLAUDE_OPTIONS,
  LONG_TASK,
  listChannels,
  PRINT_COMMAND,
  RUN,
  runCommand,
  startPlan,
  toShellCommand,
} from './harness.js'

describe('claude -p', () => {
  it('wait: pauses, says until when, and finishes after the reset', async () => {
    const mock = await startPlan(85, [callBash(), { text: 'All done.' }], {}, { reset: '+4s' })
    const { code, stdout, stderr } = await runCommand(mock, [
      ...RUN,
      '--wait',
      '--label',
      'night',
      '--',
      ...PRINT_COMMAND,
    ])
    expect({ code, stdout, paid: mock.countPaid() }).toEqual({ code: 0, stdout: 'All done.\n', paid: 0 })
    expect(stderr).toMatch(
      /^agent-sdk-rate-limits: \d\d:\d\d night: Paused until \d\d:\d\d: five_hour is at 90%.*\n.* night: Resumed\.$/m,
    )
    expect(mock.listRequests().map(({ usedPercent }) => usedPercent)).toEqual([85, 0])
  })

  it('run-limit: the whole command is one run, and --wait does not wait for it', async () => {
    const window = { perResponse: 0, perMillionTokens: 10 }
    const tokens = { input: 100_000, output: 0 }
    const mock = await startPlan(0, [callBash('true', { tokens, repeat: 5 }), { tokens }], {}, window)
    const script = `for job in 1 2 3; do ${toShellCommand(PRINT_COMMAND)}; done`
    const { code, stderr } = await runCommand(mock, [...RUN, '--max-run', '10', '--wait', '--', 'sh', '-c', script])
    expect({ code, stderr }).toEqual({ code: 75, stderr: expect.stringContaining("This run's limit was reached") })
    expect(mock.account.percentOf('five_hour')).toBeGreaterThanOrEqual(7)
    expect(mock.account.percentOf('five_hour')).toBeLessThanOrEqual(10)
  })

  it('probe: a script that starts five CLIs on a plan over its limit makes one request', async () => {
    const mock = await startPlan(92, LONG_TASK)
    const script = `for job in 1 2 3 4 5; do ${toShellCommand(PRINT_COMMAND)} & done; wait`
    const { code } = await runCommand(mock, [...RUN, '--', 'sh', '-c', script])
    expect({ code, requests: mock.countRequests() }).toEqual({ code: 75, requests: 1 })
  })

  it('attribution: nested commands on one account both enforce their limit, and count a request once', async () => {
    const mock = await startPlan(70, LONG_TASK)
    const createNestedCommand = (outer: string, inner: string) => [
      ...['run', 'work', '--max', outer, '--label', 'outer', '--', process.execPath, COMMAND],
      ...['run', 'work', '--max', inner, '--label', 'inner', '--', ...PRINT_COMMAND],
    ]
    for (const [outer, inner, requests] of [
      ['95', '80', 2],
      ['90', '95', 4],
    ]) {
      const { code } = await runCommand(mock, createNestedCommand(outer, inner))
      expect({ code, requests: mock.countRequests() }).toEqual({ code: 75, requests })
    }
    const { byLabel } = JSON.parse((await runCommand(mock, ['usage', 'work', '--by-label', '--json'])).stdout)
    expect(Object.keys(byLabel.five_hour.labels)).toEqual(['outer'])
  })

  it('payer: refuses an API key before its first request, unless --when-unknown is run', async () => {
    const mock = await startPlan(0, [{}], { login: 'api-key', account: undefined })
    const refused = await runCommand(mock, [...RUN, '--', ...PRINT_COMMAND])
    expect({ code: refused.code, requests: mock.countRequests() }).toEqual({ code: 75, requests: 0 })
    expect(refused.stderr).toContain('an API key pays')
    expect((await runCommand(mock, [...RUN, '--when-unknown', 'run', '--', ...PRINT_COMMAND])).code).toBe(0)
  })
})

describe('an unmodified SDK program', () => {
  const sdk = useProject(LATEST, 'stock')

  it('run: is stopped at the limit', async () => {
    const program = join(sdk.project, 'unmodified.mjs')
    writeFileSync(
      program,
      `import { query } from '@anthropic-ai/claude-agent-sdk'
      for await (const { type, is_error } of query({ prompt: 'Go.', options: { allowedTools: ['Bash'], settingSources: [] } }))
        if (type === 'result') console.log(is_error)`,
    )
    const mock = await startPlan(70, LONG_TASK)
    const { code, stdout } = await runCommand(mock, [...RUN, '--', process.execPath, program])
    expect({ code, stdout, requests: mock.countRequests() }).toEqual({ code: 75, stdout: 'true\n', requests: 4 })
  })

  it('attribution: a query of the library under run is enforced by both budgets', async () => {
    const mock = await startPlan(70, LONG_TASK)
    const spec = JSON.stringify({ name: 'work', budget: { maxPercent: 100 } })
    const { code } = await runCommand(mock, [...RUN, '--', process.execPath, join(sdk.project, 'budgeted.mjs'), spec])
    expect({ code, requests: mock.countRequests() }).toEqual({ code: 75, requests: 4 })
  })
})

describe('the command', () => {
  it('keeps its arguments, streams and exit code, and run says that no session connected', async () => {
    const mock = await startPlan(0, [{}])
    const args = [...RUN, '--', 'sh', '-c', 'cat; printf "%s|" "$@"; exit 7', 'sh', '$HOME; ls', '--max', '']
    expect(await runCommand(mock, args, {}, 'input ')).toMatchObject({
      code: 7,
      stdout: 'input $HOME; ls|--max||',
      stderr: expect.stringContaining('No Claude Code session connected'),
    })
  })

  it.each([
    [['work', '--maxx', '80', '--', 'true'], 2, '--maxx'],
    [['work', '--lable', 'a', '--', 'true'], 2, 'Did you mean --label?'],
    [['work', '--max', '120', '--', 'true'], 2, 'needs --allow-overage'],
    [['work', '--', CLAUDE, '--bg', 'Go.'], 2, 'enable'],
    [['work', 'true'], 2, 'needs "--"'],
    [['work', '--'], 2, 'needs a command'],
    [['--', 'true'], 2, 'one account name'],
    [['work', '--max', 'seven_day_opsu=80', '--', 'true'], 2, 'seven_day_opus'],
    [['work', '--label', 'x'.repeat(201), '--', 'true'], 2, '200'],
    [['work', '--wait', '--max-wait', 'soon', '--', 'true'], 2, 'takes a duration'],
    [['work', '--', 'no-such-command'], 127, 'no-such-command: command not found'],
    [['work', '--', CLAUDE, '--bare', '-p', 'Go.'], 2, 'no plugin under --bare'],
  ])('bad input %# exits with its cause', async (args, code, cause) => {
    const mock = await startPlan(0, [{}])
    expect(await runCommand(mock, ['run', ...args])).toMatchObject({ code, stderr: expect.stringContaining(cause) })
    expect({ requests: mock.countRequests(), channels: listChannels(mock) }).toEqual({ requests: 0, channels: [] })
  })

  it('is refused if it is a CLI that would not load the plugin', async () => {
    const mock = await startPlan(0, [{}])
    mkdirSync(join(mock.home, 'old'))
    symlinkSync(getBundledCli(await getStockRelease(NATIVE_WITH_PRELOAD)), join(mock.home, 'old/claude'))
    const old = await runCommand(mock, [...RUN, '--', join(mock.home, 'old/claude'), '-p', 'Go.', ...CLAUDE_OPTIONS])
    expect(old).toMatchObject({ code: 2, stderr: expect.stringContaining('2.1.321 or later') })
    writeFileSync(join(mock.env.CLAUDE_CONFIG_DIR, 'settings.json'), '\uFEFF{ "disableAllHooks": true }\r\n')
    const disabled = await runCommand(mock, [...RUN, '--', ...PRINT_COMMAND])
    expect(disabled).toMatchObject({ code: 2, stderr: expect.stringContaining('disableAllHooks') })
    expect(mock.countRequests()).toBe(0)
  })
})
