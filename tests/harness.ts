import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import {
  cpSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import { type Mock, startMock } from '../conformance/testing.js'
import { getStockRelease } from '../scripts/lib/development-sdk.js'
import { installSelf } from '../scripts/lib/install-self.js'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { CATALOG } from '../src/patching/catalog.js'
import { createPatchedSandbox, createSandbox, type Sandbox } from '../src/patching/releases.js'

export const SCRIPT_CLI = '0.2.112'
export const FIRST_WITH_BUDGET = '0.2.118'
export const NATIVE_WITH_PRELOAD = '0.3.241'
export const FIRST_WITH_MODS = '0.3.270'
export const LATEST = CATALOG.newestVerified
export const COMMAND = join(PACKAGE_ROOT, 'dist/cli.cjs')
export const PROGRAMS = join(PACKAGE_ROOT, 'tests/programs')

/** `npm test` takes the first list. The full matrix, which repeats the same checks on more releases, takes both. */
export const selectMatrix = <Item>(always: Item[], more: Item[]): Item[] =>
  process.env.FULL_MATRIX ? [...more, ...always] : always

/** A project with this release, this package and the test programs, for the tests of one `describe`. */
export function useProject(version: string, kind: 'patched' | 'stock' = 'patched'): Sandbox {
  const sandbox = {} as Sandbox
  beforeAll(async () => {
    const release = await getStockRelease(version)
    Object.assign(sandbox, kind === 'stock' ? createSandbox(release) : await createPatchedSandbox(release))
    installSelf(sandbox.project)
    cpSync(PROGRAMS, sandbox.project, { recursive: true })
  })
  afterAll(() => sandbox.remove?.())
  return sandbox
}

export function createTemporaryDirectory(): string {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'rate-limits-test-')))
  onTestFinished(() => rmSync(directory, { recursive: true, force: true, maxRetries: 5 }))
  return directory
}

export async function startTestMock(fixture): Promise<Mock> {
  const mock = await startMock(fixture)
  onTestFinished(() => mock.close())
  return mock
}

export const countRefreshes = ({ exchanges }) => exchanges.filter(({ kind }) => kind === 'usage').length

/** Gives the mock's stored login a name, as `/login` does. */
export function writeLogin(mock: Mock, emailAddress: string): void {
  const oauthAccount = { emailAddress, accountUuid: emailAddress, organizationUuid: 'org', organizationName: 'Org' }
  writeFileSync(join(mock.env.CLAUDE_CONFIG_DIR, '.claude.json'), JSON.stringify({ oauthAccount }))
}

/** Starts a process with exactly this environment. */
export function startProcess(command: string, args: string[], options: { cwd: string; env: object; uid?: number }) {
  const child = spawn(command, args, { ...options, env: { ...options.env }, timeout: 300_000 })
  const output = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text
    })
  }
  const ended = once(child, 'close').then(([code, signal]) => ({ ...output, code, signal }))
  return { child, output, ended }
}

export function runProcess(...parameters: Parameters<typeof startProcess>) {
  const { child, ended } = startProcess(...parameters)
  child.stdin.end()
  return ended
}

/** Runs a program that loads the SDK. Its whole environment is the mock's. */
export function runOnMock(mock: Mock, file: string, args: string[] = [], env = {}) {
  return runProcess(process.execPath, [file, ...args], { cwd: mock.home, env: { ...mock.env, ...env } })
}

/** The same, for a program that must succeed and print JSON. */
export async function runForReport(...parameters: Parameters<typeof runOnMock>) {
  const { code, stdout, stderr } = await runOnMock(...parameters)
  expect(code, stderr).toBe(0)
  return JSON.parse(stdout)
}

/** The files in which the CLI has kept its sessions on this mock. */
export function listTranscripts(mock: Mock): string[] {
  const directory = join(mock.env.CLAUDE_CONFIG_DIR, 'projects')
  return readdirSync(directory, { recursive: true })
    .filter((file) => file.endsWith('.jsonl'))
    .map((file) => join(directory, file))
}

/** Returns the live processes whose home is in `directory`. Throws on a system whose `ps` cannot show environments. */
export function listProcessesWithHome(directory: string): string[] {
  if (!existsSync('/proc/self')) {
    const lines = execFileSync('ps', ['-AEww', '-o', 'pid=,command='], { encoding: 'utf8', maxBuffer: 1e8 }).split('\n')
    return lines.filter((line) => line.includes(` HOME=${directory}`)).map((line) => line.trim().split(' ')[0])
  }
  return readdirSync('/proc').filter((pid) => {
    try {
      return `\0${readFileSync(`/proc/${pid}/environ`, 'latin1')}`.includes(`\0HOME=${directory}`)
    } catch {
      return false
    }
  })
}

/** Returns a response at this fraction of the five-hour window. */
export const createResponse = (utilization: number | string, rest = {}, reset = '+5h') => ({
  unified: {
    status: 'allowed',
    'representative-claim': 'five_hour',
    reset,
    '5h-utilization': String(utilization),
    '5h-reset': reset,
  },
  ...rest,
})

export const createFixture = (responses: object[], rest = {}) => ({ formatVersion: 1, steps: [{ responses }], ...rest })

/** Returns a fixture as JSON, without its descriptions. */
export const serializeBehaviour = (fixture): string =>
  JSON.stringify(fixture, (key, value) => (key === 'about' ? undefined : value))
