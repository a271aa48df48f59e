// Which copies of the SDK a command takes for the project's.
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, it } from 'vitest'
import { createBareEnvironment } from '../conformance/mock/environment.js'
import { getDevelopmentSdk } from '../scripts/lib/development-sdk.js'
import { ADDED_DIRECTORY, SDK_NAME } from '../src/base/sdk-package.js'
import { COMMAND, createTemporaryDirectory, LATEST, runProcess } from './harness.js'

function createTree(files: Record<string, string>, sdkOwners: string[]) {
  const root = createTemporaryDirectory()
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true })
    writeFileSync(join(root, path), text)
  }
  const getSdkDirectory = (owner: string) => join(root, owner, 'node_modules', SDK_NAME)
  for (const owner of sdkOwners) cpSync(getDevelopmentSdk().directory, getSdkDirectory(owner), { recursive: true })
  const runCommand = (directory: string, ...args: string[]) =>
    runProcess(process.execPath, [COMMAND, ...args], { cwd: join(root, directory), env: createBareEnvironment(root) })
  const listPatchedOwners = () =>
    sdkOwners.filter((owner) => readdirSync(getSdkDirectory(owner)).includes(ADDED_DIRECTORY))
  return { root, getSdkDirectory, runCommand, listPatchedOwners }
}

it('leaves alone an outer pnpm workspace that does not list the directory', async () => {
  const files = { 'package.json': '{}', 'pnpm-workspace.yaml': 'packages: [apps/*]', 'tools/x/package.json': '{}' }
  const { root, runCommand, listPatchedOwners } = createTree(files, ['.', 'tools/x'])
  expect((await runCommand('tools/x', 'apply')).code).toBe(0)
  expect((await runCommand('tools/x', 'export', 'pnpm')).code).toBe(0)
  expect(listPatchedOwners()).toEqual(['tools/x'])
  expect(readdirSync(root)).not.toContain('patches')
})

it.each([
  ['npm', { 'package.json': '\uFEFF{ "workspaces": ["apps/*", "!apps/out"] }' }],
  ['pnpm', { 'package.json': '{}', 'pnpm-workspace.yaml': "packages:\r\n  - apps/**\r\n  - '!apps/out'\r\n" }],
])('finds the members of a workspace of %s that are not linked into its root', async (_tool, files) => {
  const { runCommand, listPatchedOwners } = createTree(
    { ...files, 'apps/a/package.json': '{}', 'apps/out/package.json': '{}' },
    ['.', 'apps/a', 'apps/out'],
  )
  await runCommand('.', 'apply', '--sdk', `node_modules/${SDK_NAME}`)
  expect((await runCommand('.', 'status')).code).toBe(1)
  await runCommand('.', 'apply')
  expect(listPatchedOwners()).toEqual(['.', 'apps/a'])
})

it("follows links through pnpm's store, and passes over an entry that nothing links to", async () => {
  const [live, orphan, parent] = ['live', 'orphan', 'parent'].map((name) => `node_modules/.pnpm/${name}`)
  const { root, getSdkDirectory, runCommand, listPatchedOwners } = createTree(
    { 'package.json': '{}', [`${parent}/node_modules/parent/package.json`]: '{}' },
    [live, orphan],
  )
  mkdirSync(dirname(getSdkDirectory(parent)))
  symlinkSync(getSdkDirectory(live), getSdkDirectory(parent))
  symlinkSync(join(root, parent, 'node_modules/parent'), join(root, 'node_modules/parent'))
  await runCommand('.', 'apply')
  expect(listPatchedOwners()).toEqual([live])
})

it('is not stopped by a malformed package.json in an unrelated ancestor', async () => {
  const { runCommand } = createTree({ 'package.json': '{ oops', 'mine/package.json': '{}' }, ['mine'])
  expect(await runCommand('mine', 'apply')).toMatchObject({ code: 0, stderr: '' })
})

it("exports a nested copy under patch-package's name for it, and a pnpm file that has packages", async () => {
  const { root, runCommand } = createTree({ 'package.json': '{}', 'node_modules/parent/package.json': '{}' }, [
    'node_modules/parent',
  ])
  await runCommand('.', 'export', 'patch-package')
  expect(readdirSync(join(root, 'patches'))).toEqual([
    expect.stringContaining(`parent++${SDK_NAME.replace('/', '+')}+${LATEST}`),
  ])
  expect((await runCommand('.', 'export', 'pnpm')).stdout).toMatch(/^packages:/m)
})

it('does not call a patch edited when git has given it CRLF', async () => {
  const { getSdkDirectory, runCommand } = createTree({ 'package.json': '{}' }, ['.'])
  await runCommand('.', 'apply')
  const file = join(getSdkDirectory('.'), ADDED_DIRECTORY, 'runtime.mjs')
  writeFileSync(file, readFileSync(file, 'utf8').replaceAll('\n', '\r\n'))
  expect((await runCommand('.', 'status')).code).toBe(0)
})
