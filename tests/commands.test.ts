import { existsSync, readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it, onTestFinished } from 'vitest'
import { createBareEnvironment } from '../conformance/mock/environment.js'
import { getStockRelease } from '../scripts/lib/development-sdk.js'
import { digestDirectory } from '../scripts/lib/directory-digest.js'
import { getDefaultCache } from '../src/base/cache-directory.js'
import {
  COMMAND,
  createResponse,
  createTemporaryDirectory,
  LATEST,
  listProcessesWithHome,
  runProcess,
  SCRIPT_CLI,
  startProcess,
  useProject,
} from './harness.js'

function launch(cwd: string, ...args: string[]) {
  const home = createTemporaryDirectory()
  const env = { ...createBareEnvironment(home), AGENT_SDK_RATE_LIMITS_CACHE: getDefaultCache() }
  const started = startProcess(process.execPath, [COMMAND, ...args], { cwd, env })
  onTestFinished(() => void started.child.kill())
  return { ...started, home }
}
const runCommand = (...parameters: Parameters<typeof launch>) => launch(...parameters).ended

describe('conform', () => {
  const patched = useProject(LATEST)
  const stock = useProject(LATEST, 'stock')

  it('exits 0 on a patched SDK, and touches neither it nor the home directory', async () => {
    const before = digestDirectory(patched.project)
    const { ended, home } = launch(patched.project, 'conform', '--fixture', 'low-usage')
    const { code, stdout } = await ended
    expect(code, stdout).toBe(0)
    expect(stdout).toMatch(/a-buckets +\| pass/)
    expect(digestDirectory(patched.project)).toEqual(before)
    expect(readdirSync(home)).toEqual([])
  })

  it('exits 1 on an unpatched SDK, with what was sent, expected and received', async () => {
    const { code, stdout, stderr } = await runCommand(stock.project, 'conform', '--fixture', 'one-shot')
    expect(stdout).toContain('anthropic-ratelimit-unified-5h-utilization: 0.07')
    expect(stdout).toMatch(/expected +\[\{"five_hour":0\.07.*\n +arrived +\[null\]/)
    expect(stderr).toContain('This SDK is unpatched')
    expect(code).toBe(1)
  })

  it("takes the user's own fixture, on a named release, patched or stock", async () => {
    await getStockRelease(SCRIPT_CLI)
    const directory = createTemporaryDirectory()
    const steps = [{ prompt: 'Hi.', responses: [createResponse(0.33)], expect: [{ snapshots: [{ five_hour: 33 }] }] }]
    writeFileSync(join(directory, 'mine.json'), `\uFEFF${JSON.stringify({ formatVersion: 1, steps }, null, 2)}\r\n`)
    const runForStatus = async (...flags: string[]) => {
      const { code, stdout } = await runCommand(
        directory,
        'conform',
        SCRIPT_CLI,
        '--fixture',
        'mine.json',
        '--json',
        ...flags,
      )
      return [code, JSON.parse(stdout).runs[0].rules.find(({ rule }) => rule === 'b-per-response').status]
    }
    expect(await runForStatus()).toEqual([0, 'pass'])
    expect(await runForStatus('--stock')).toEqual([0, 'gap'])
  })

  it('fails a run in which no check applies', async () => {
    const outcome = await runCommand(patched.project, 'conform', '--fixture', 'background-subagent-held')
    expect(outcome).toMatchObject({ code: 1, stdout: expect.stringContaining('No check ran') })
  })

  it('does not compare the stock SDK with itself, and runs on it through the library', async () => {
    const onStock = await runCommand(stock.project, 'conform', '--stock', '--fixture', 'throttled')
    expect({ code: onStock.code, stdout: onStock.stdout }).toEqual({
      code: 0,
      stdout: expect.not.stringMatching(/transparent|a-superset/),
    })
    expect((await runCommand(stock.project, 'conform', '--import', '--fixture', 'one-shot')).stdout).toContain(
      'imported: OK',
    )
  })

  it.each([
    ['junit', /^<\?xml.*<testsuites tests="[1-9]\d*" failures="0"/s],
    ['markdown', /^\| b-per-response +\| pass +\|$/m],
  ])('prints %s', async (format, pattern) => {
    expect((await runCommand(patched.project, 'conform', '--fixture', 'one-shot', '--format', format)).stdout).toMatch(
      pattern,
    )
  })

  it.each([
    ['SIGINT', 130],
    ['SIGKILL', null],
  ] as const)('leaves no process behind on %s', async (signal, code) => {
    const { child, ended, home } = launch(patched.project, 'conform')
    await expect.poll(() => listProcessesWithHome(home).length, { timeout: 30_000 }).toBeGreaterThan(3)
    child.kill(signal)
    expect((await ended).code).toBe(code)
    await expect.poll(() => listProcessesWithHome(home), { timeout: signal === 'SIGINT' ? 100 : 5000 }).toEqual([])
    if (signal === 'SIGINT') expect(readdirSync(home)).toEqual([])
  })
})

describe('mock', () => {
  const patched = useProject(LATEST)

  it('prints an environment that points a client at the fixture, and cleans up on Ctrl-C', async () => {
    const { child, output, ended, home } = launch(patched.project, 'mock', 'low-usage')
    await expect.poll(() => output.stderr, { timeout: 30_000 }).toContain('Serving on')
    expect(output.stdout).toMatch(new RegExp(`AGENT_SDK_RATE_LIMITS_HOME='?${home}/`))
    const clientHome = createTemporaryDirectory()
    const script = `${output.stdout}\nexec node "$0"`
    const client = await runProcess('sh', ['-c', script, join(patched.project, 'print-shapes.mjs')], {
      cwd: clientHome,
      env: createBareEnvironment(clientHome),
    })
    expect(JSON.parse(client.stdout)).toMatchObject({ result: 'success', snapshot: expect.any(Number) })
    child.kill('SIGINT')
    expect((await ended).code).toBe(0)
    expect(readdirSync(home)).toEqual([])
  })
})

it('each command has its own help, and a misspelt option gets the right one', async () => {
  const directory = createTemporaryDirectory()
  const { stdout } = await runCommand(directory, 'runs', '--help')
  expect(stdout).toMatch(/^Usage: agent-sdk-rate-limits runs <account>.*--since/s)
  expect(stdout).not.toContain('--max')
  expect(await runCommand(directory, 'run', 'work', '--lable', 'a', '--', 'true')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/--lable.*--label/s),
  })
})

it('mod-path prints the directory of the plugin', async () => {
  const { stdout } = await runCommand(createTemporaryDirectory(), 'mod-path')
  expect(existsSync(join(stdout.trim(), '.claude-plugin/plugin.json'))).toBe(true)
})

it.each([
  [[], 'Name a command'],
  [['aply'], 'no command "aply"'],
  [['apply', '--force'], '--force'],
  [['export', 'cargo'], 'export takes one of'],
  [['conform', 'low-usage'], 'Pick fixtures with --fixture'],
  [['conform', '0.2.100'], 'older than 0.2.112'],
  [['conform', '--fixture', 'nope'], 'neither a fixture file nor a built-in'],
  [['conform', '--format', 'xml'], '--format takes'],
  [['mock'], 'mock takes one fixture'],
  [['mock', 'low-usage', '--port', '99999'], '--port takes'],
])('exits 2 for the call %j', async (args, message) => {
  expect(await runCommand(createTemporaryDirectory(), ...args)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  })
})
