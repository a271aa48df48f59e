// A plain `claude -p`, held at its limit by `run`.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { startMock } from '../../conformance/mock/start.js'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import { getBundledCli, getDevelopmentSdk } from '../lib/development-sdk.js'

const PROMPT = 'Summarize notes.txt.'
const STEP = { tools: [{ name: 'Read', input: { file_path: 'notes.txt' } }], repeat: 5 }

export async function showRun(signal: AbortSignal): Promise<void> {
  const account = { windows: { five_hour: { percent: 75, perResponse: 5, reset: '+5s' } }, overage: true }
  const steps = [{ prompt: PROMPT, responses: [STEP, { text: 'The summary is finished.' }] }]
  const mock = await startMock({ formatVersion: 1, routeByPrompt: true, account, steps })
  async function showCommand(args: string[], claudeArguments: string[] = []): Promise<void> {
    const shown = claudeArguments.length > 0 ? ` -- claude -p "${PROMPT}"` : ''
    console.log(`\n$ agent-sdk-rate-limits ${args.join(' ')}${shown}`)
    const child = spawn(process.execPath, [join(PACKAGE_ROOT, 'dist/cli.cjs'), ...args, ...claudeArguments], {
      cwd: mock.home,
      env: mock.env,
      stdio: ['ignore', 'inherit', 'inherit'],
      signal,
    })
    const [code] = await once(child, 'close')
    if (code !== 0) throw new Error(`"${args[0]}" exited with ${code}.`)
  }
  try {
    console.log('\nThe mocked plan is at 75%, rises by 5 points per request, has paid overage on, and resets in 5 s.')
    const claude = ['--', getBundledCli(getDevelopmentSdk()), '-p', PROMPT]
    await showCommand(['run', 'work', '--max', '90', '--wait'], claude)
    const requests = mock.exchanges.filter(({ kind }) => kind === 'scripted')
    console.log(`Usage at the start of each request: ${requests.map(({ usedPercent }) => `${usedPercent}%`).join(' ')}`)
    await showCommand(['usage', 'work'])
  } finally {
    await mock.close()
  }
}
