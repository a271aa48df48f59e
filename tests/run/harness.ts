import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { getBundledCli, getDevelopmentSdk, getStockRelease } from '../../scripts/lib/development-sdk.js'
import { writeFiles } from '../../src/adapters/interceptor/plugin-files.js'
import { callBash, createCoarsePlan, startPlanMock } from '../budget-harness.js'
import { COMMAND, runProcess, startProcess } from '../harness.js'

export const CLAUDE = getBundledCli(getDevelopmentSdk())
export const CLAUDE_OPTIONS = ['--model', 'claude-sonnet-4-5', '--allowedTools', 'Bash']
export const PRINT_COMMAND = [CLAUDE, '-p', 'Go.', ...CLAUDE_OPTIONS]

export const LONG_TASK = [callBash('true', { repeat: 40 }), { text: 'All done.' }]
export const RUN = ['run', 'work', '--max', '90']

export const toShellCommand = (words: string[]) => words.map((word) => `'${word}'`).join(' ')
export const getCli = async (version: string) => getBundledCli(await getStockRelease(version))
export const writeSettings = (mock, settings: object) =>
  writeFileSync(join(mock.env.CLAUDE_CONFIG_DIR, 'settings.json'), JSON.stringify(settings))
export const listRuns = async (mock, env = {}) =>
  JSON.parse((await runCommand(mock, ['runs', 'work', '--json'], env)).stdout).runs

/** Puts `cli` on the mock's PATH as `claude`. */
export function addClaudeToPath(mock, cli = CLAUDE): void {
  mkdirSync(join(mock.home, 'bin'))
  symlinkSync(cli, join(mock.home, 'bin/claude'))
  mock.env.PATH = `${join(mock.home, 'bin')}:${mock.env.PATH}`
}

/** Runs Claude Code with no wrapper. */
export const runClaude = (mock, args = PRINT_COMMAND.slice(1), env = {}, cli = CLAUDE) =>
  runProcess(cli, args, { cwd: mock.home, env: { ...mock.env, ...env } })

/** Starts a plan with overage on, whose five-hour window rises by 5 points per response. */
export function startPlan(percent: number, responses: object[], rest = {}, window = {}) {
  return startPlanMock(0, { 'Go.': responses, 'Other.': [{}] }, { ...createCoarsePlan(percent, window), ...rest })
}

/** Starts `agent-sdk-rate-limits <args>` with nothing but the mock's environment. */
export function startCommand(mock, args: string[], env = {}) {
  const started = startProcess(process.execPath, [COMMAND, ...args], { cwd: mock.home, env: { ...mock.env, ...env } })
  onTestFinished(() => void started.child.kill('SIGKILL'))
  return started
}

export function runCommand(mock, args: string[], env = {}, input = '') {
  const { child, ended } = startCommand(mock, args, env)
  child.stdin.on('error', () => {}).end(input)
  return ended
}

export const listChannels = (mock) => readdirSync(mock.home).filter((name) => name.startsWith('agent-sdk-rate-limits-'))

/** Starts a plan whose meter lags, at 72%, for responses with `ONE_POINT`. */
export const startMeteredPlan = (responses: object[], rest = {}) =>
  startPlanMock(
    0,
    { 'Go.': responses, 'Other.': [{}] },
    {
      account: {
        windows: { five_hour: { percent: 72, perMillionTokens: 20 } },
        overage: true,
        chargeAt: 'end',
        wholePoints: true,
      },
      ...rest,
    },
  )
export const ONE_POINT = { tokens: { input: 0, output: 10_000 } }

export function skipOnboarding(mock): void {
  const file = join(mock.env.CLAUDE_CONFIG_DIR, '.claude.json')
  const state = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {}
  const projects = { [mock.home]: { hasTrustDialogAccepted: true } }
  writeFileSync(file, JSON.stringify({ ...state, hasCompletedOnboarding: true, theme: 'dark', projects }))
}

/** Writes another plugin, which runs `statement` at `event`. Returns its directory. */
export function writePlugin(mock, event: string, statement: string): string {
  const directory = join(mock.home, 'plugin')
  writeFiles(directory, {
    '.claude-plugin/plugin.json': '{"name":"other"}',
    'hooks/hooks.json': '{"modules":["./register.js"]}',
    'hooks/register.js': `export function register(on) { on('${event}', async ($, e, next) => { ${statement}; return next(e) }) }`,
  })
  return directory
}
