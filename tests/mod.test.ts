import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { copyPlugin } from '../conformance/driver/mod-probe.js'
import { getBundledCli } from '../scripts/lib/development-sdk.js'
import { listTypeErrors } from '../scripts/lib/typecheck.js'
import { MOD_PATH, PACKAGE_ROOT } from '../src/base/package-root.js'
import {
  createFixture,
  createResponse,
  createTemporaryDirectory,
  FIRST_WITH_MODS,
  LATEST,
  runOnMock,
  runProcess,
  selectMatrix,
  startTestMock,
  useProject,
} from './harness.js'

const TOAST_MOD = join(PACKAGE_ROOT, 'docs/examples/toast-mod')
const FUNCTION_HOOKS = { CLAUDE_CODE_ENABLE_FUNCTION_HOOKS: '1' }

/** A mod that writes each toast to a file, since a headless session has nowhere to show one. */
function createToastRecorder(): string {
  const directory = join(createTemporaryDirectory(), 'recorder')
  for (const name of ['.claude-plugin', 'hooks']) mkdirSync(join(directory, name), { recursive: true })
  writeFileSync(join(directory, '.claude-plugin/plugin.json'), '{ "name": "recorder" }')
  writeFileSync(join(directory, 'hooks/hooks.json'), '{ "modules": ["./register.js"] }')
  writeFileSync(
    join(directory, 'hooks/register.js'),
    `export function register(on) {
      let count = 0
      on('ui.toast', async ($, event, next) => {
        await $.fs.write('toast-' + count++, JSON.stringify(event))
        return next(event)
      })
    }`,
  )
  return directory
}

// The plugin needs no patch, so these run on the stock SDK.
describe.each(selectMatrix([LATEST], [FIRST_WITH_MODS]))('usage-events on %s', (version) => {
  const sdk = useProject(version, 'stock')
  const runCli = (mock, ...args: string[]) =>
    runProcess(getBundledCli(sdk), args, { cwd: mock.home, env: { ...mock.env, ...FUNCTION_HOOKS } })

  async function collectToasts(mock, directories: string[], settingSources: string[]) {
    const copies = createTemporaryDirectory()
    const options = {
      settingSources,
      plugins: [...directories, createToastRecorder()].map((path) => copyPlugin(path, copies)),
    }
    const outcome = await runOnMock(
      mock,
      join(sdk.project, 'turns.mjs'),
      [JSON.stringify(options), '4'],
      FUNCTION_HOOKS,
    )
    expect(outcome.code, outcome.stderr).toBe(0)
    const files = readdirSync(mock.home).filter((name) => name.startsWith('toast-'))
    return files.map((name) => JSON.parse(readFileSync(join(mock.home, name), 'utf8')).text)
  }
  const createRisingSteps = () =>
    startTestMock(
      createFixture([createResponse(0.89), createResponse(0.91), createResponse(0.91), createResponse(0.95)]),
    )

  it.each([
    ['the plugin', MOD_PATH],
    ['the marketplace', PACKAGE_ROOT],
  ])('passes plugin validate: %s', async (_name, directory) => {
    const { code, stdout, stderr } = await runCli(await createRisingSteps(), 'plugin', 'validate', directory)
    expect(stdout + stderr).toContain('Validation passed')
    expect(code).toBe(0)
  })

  it('makes the example mod show one toast on crossing 90%', async () => {
    expect(await collectToasts(await createRisingSteps(), [MOD_PATH, TOAST_MOD], [])).toEqual(['five_hour is at 91%'])
  })

  it('installs from this repository as a marketplace', async () => {
    const mock = await createRisingSteps()
    const repository = createTemporaryDirectory()
    for (const path of ['.claude-plugin', 'src/mod/usage-events']) {
      cpSync(join(PACKAGE_ROOT, path), join(repository, path), { recursive: true })
    }
    expect(await runCli(mock, 'plugin', 'marketplace', 'add', repository)).toMatchObject({ code: 0 })
    expect(await runCli(mock, 'plugin', 'install', 'usage-events@agent-sdk-rate-limits')).toMatchObject({ code: 0 })
    expect(await collectToasts(mock, [TOAST_MOD], ['user'])).toEqual(['five_hour is at 91%'])
  })
})

it('has types for mod authors', () => {
  const directory = createTemporaryDirectory()
  const [host, mod, types] = ['host.d.ts', 'mod.mts', 'types.d.ts'].map((name) => join(directory, name))
  cpSync(join(MOD_PATH, 'types/index.d.ts'), types)
  writeFileSync(host, "declare module 'claude-code' { interface EngineInterface {} }")
  writeFileSync(
    mod,
    `import type { EngineInterface } from 'claude-code'
    declare const event: Parameters<EngineInterface['usage']['changed']>[0]
    const percent: number | undefined = event.previous?.rateLimits[0]?.percentUsed
    // @ts-expect-error
    event.previous?.previous`,
  )
  expect(listTypeErrors([host, mod, types])).toEqual([])
})
