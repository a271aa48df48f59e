import { readdirSync } from 'node:fs'
import { onTestFinished } from 'vitest'
import { getBundledCli, getDevelopmentSdk } from '../../scripts/lib/development-sdk.js'
import { createCoarsePlan, startPlanMock } from '../budget-harness.js'
import { COMMAND, startProcess } from '../harness.js'

export const CLAUDE = getBundledCli(getDevelopmentSdk())
export const CLAUDE_OPTIONS = ['--model', 'claude-sonnet-4-5', '--allowedTools', 'Bash']
export const PRINT_COMMAND = [CLAUDE, '-p', 'Go.', ...CLAUDE_OPTIONS]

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
