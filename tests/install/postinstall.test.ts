import { join } from 'node:path'
import { describe, expect, inject, it } from 'vitest'
import { listTypeErrors } from '../../scripts/lib/typecheck.js'
import { SDK_NAME } from '../../src/base/sdk-package.js'
import { LATEST, NATIVE_WITH_PRELOAD, SCRIPT_CLI } from '../harness.js'
import { BOTH_SHAPES, createManifest, createProject, HAS_NODE_22 } from './project.js'

const NODE_MODULES_LINKER = { '.yarnrc.yml': 'nodeLinker: node-modules\n' }

describe('npm', () => {
  it.each([SCRIPT_CLI, LATEST])(
    'patches %s from the tarball, and conform tells patched from unpatched',
    async (sdk) => {
      const project = await createProject('npm 11', { 'package.json': createManifest(sdk) })
      await project.sh('npm install')
      expect(await project.shapes()).toEqual(BOTH_SHAPES)
      expect(await project.sh('npx agent-sdk-rate-limits conform --fixture low-usage')).toContain('as installed: OK')
      await project.sh('npx agent-sdk-rate-limits revert')
      expect((await project.attempt('npx agent-sdk-rate-limits conform --fixture one-shot')).code).toBe(1)
    },
  )

  it('installs as one light package with no install script, whose library works with no postinstall', async () => {
    const project = await createProject('npm 11', {
      'package.json': { dependencies: { 'agent-sdk-rate-limits': inject('sources').tarball } },
    })
    await project.sh('npm install')
    const { packages } = JSON.parse(project.read('package-lock.json'))
    expect(Object.keys(packages)).toEqual(['', 'node_modules/agent-sdk-rate-limits'])
    expect(packages['node_modules/agent-sdk-rate-limits'].hasInstallScript).toBeUndefined()
    expect(Number.parseInt(await project.sh('du -sk node_modules'), 10)).toBeLessThan(6e6 / 1024)
    expect(project.read('node_modules/agent-sdk-rate-limits/dist/THIRD-PARTY-NOTICES.txt')).toMatch(
      /==== msw .*Permission is hereby granted/s,
    )

    await project.sh(`npm install --ignore-scripts ${SDK_NAME}@${NATIVE_WITH_PRELOAD}`)
    expect(await project.shapes('.', 'node', {}, 'agent-sdk-rate-limits')).toEqual(BOTH_SHAPES)
  })

  it('ships the testing export with its types, the fixture schema and the plugin', async () => {
    const project = await createProject('npm 11', {
      'package.json': createManifest(SCRIPT_CLI),
      'check.mts': `import { startMock } from 'agent-sdk-rate-limits/testing'
        import type { UsageChange } from 'agent-sdk-rate-limits/mod'
        export const cause = (change: UsageChange): string => change.cause
        // @ts-expect-error
        await startMock({ formatVersion: 2, steps: [] })`,
      'check.mjs': `import { startMock } from 'agent-sdk-rate-limits/testing'
        const mock = await startMock('one-shot')
        const response = await fetch(mock.url + '/v1/messages', { method: 'POST', body: '{"messages":[]}' })
        console.log(response.headers.get('anthropic-ratelimit-unified-5h-utilization'))
        await mock.close()`,
    })
    await project.sh('npm install')
    expect(await project.sh('node check.mjs')).toBe('0.07\n')
    expect(listTypeErrors([join(project.directory, 'check.mts')])).toEqual([])
    expect(await project.sh(`node -p "require('agent-sdk-rate-limits/fixture-schema.json').type"`)).toBe('object\n')
    expect(await project.sh('ls "$(npx agent-sdk-rate-limits mod-path)/hooks"')).toContain('register.js')
  })

  it('works with --omit=dev and from a subdirectory, and status notices another SDK release', async () => {
    const project = await createProject('npm 11', { 'package.json': createManifest(LATEST), 'src/deep/.keep': '' })
    await project.sh('cd src/deep && npm install --omit=dev && npx agent-sdk-rate-limits status')
    await project.sh(`npm install ${SDK_NAME}@${NATIVE_WITH_PRELOAD}`)
    expect(await project.attempt('npx agent-sdk-rate-limits status')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(`${NATIVE_WITH_PRELOAD} (node_modules/${SDK_NAME}) is not patched`),
    })
    await project.sh('cd src/deep && npx agent-sdk-rate-limits apply')
    expect(await project.shapes('src/deep')).toEqual(BOTH_SHAPES)
  })

  it("patches every workspace's copy, and one that a dependency nests", async () => {
    const createMember = (name: string, sdk: string) => ({ name, version: '1.0.0', dependencies: { [SDK_NAME]: sdk } })
    const manifest = createManifest(LATEST, 'tarball', { workspaces: ['packages/*'] })
    manifest.dependencies.nester = 'file:nester-1.0.0.tgz'
    const project = await createProject('npm 11', {
      'package.json': manifest,
      'packages/old/package.json': createMember('old', SCRIPT_CLI),
      'nester/package.json': createMember('nester', NATIVE_WITH_PRELOAD),
    })
    await project.sh('npm pack ./nester && npm install')
    const { copies } = JSON.parse(await project.sh('cd packages/old && npx agent-sdk-rate-limits status --json'))
    expect(copies.map(({ version }) => version).sort()).toEqual([SCRIPT_CLI, NATIVE_WITH_PRELOAD, LATEST])
    // Here the oldest release starts the newest one's CLI, which must get no preload.
    for (const directory of ['.', 'packages/old', 'node_modules/nester']) {
      expect(await project.shapes(directory), directory).toEqual(BOTH_SHAPES)
    }
  })

  it.each(['patch-package && agent-sdk-rate-limits apply', 'agent-sdk-rate-limits apply && patch-package'])(
    "works beside the user's own patch of the SDK: %s",
    async (postinstall) => {
      const path = `node_modules/${SDK_NAME}/mine.txt`
      const manifest = createManifest(SCRIPT_CLI, 'tarball', { scripts: { postinstall } })
      const project = await createProject('npm 11', {
        'package.json': { ...manifest, devDependencies: { 'patch-package': '8' } },
        [`patches/${SDK_NAME.replace('/', '+')}+${SCRIPT_CLI}.patch`]: `diff --git a/${path} b/${path}\nnew file mode 100644\n--- /dev/null\n+++ b/${path}\n@@ -0,0 +1 @@\n+mine\n`,
      })
      await project.sh('npm install && npm install')
      expect(await project.shapes()).toEqual(BOTH_SHAPES)
      await project.sh('npx agent-sdk-rate-limits revert')
      expect(project.read(path)).toBe('mine\n')
    },
  )

  it('keeps the preload for a bundle that was moved away from its project', async () => {
    const manifest = createManifest(NATIVE_WITH_PRELOAD, 'tarball', { devDependencies: { esbuild: '0.28' } })
    const project = await createProject('npm 11', { 'package.json': manifest })
    await project.sh('npm install')
    const cli = join(project.directory, `node_modules/${SDK_NAME}-${process.platform}-${process.arch}/claude`)
    const bundle = 'node_modules/.bin/esbuild main.mjs --bundle --platform=node --format=esm --outfile=../away/main.mjs'
    const runtime = `${bundle} && cd ../away && node`
    expect(await project.shapes('.', runtime, { pathToClaudeCodeExecutable: cli })).toEqual(BOTH_SHAPES)
  })
})

describe.each([
  ['npm 12', 'npm', {}],
  ['pnpm 10', 'pnpm', {}],
  ['pnpm 12', 'pnpm', {}],
  ['yarn 1', 'yarn', {}],
  ['yarn 4', 'yarn', NODE_MODULES_LINKER],
  ['bun 1.5', 'bun', {}],
] as const)('%s', (tool, command, files) => {
  it.skipIf(tool === 'npm 12' && !HAS_NODE_22)('patches its project, and no other that shares its store', async () => {
    const sibling = await createProject(tool, {
      'package.json': createManifest(NATIVE_WITH_PRELOAD, 'tarball', { scripts: {} }),
      ...files,
    })
    const project = await createProject(tool, { 'package.json': createManifest(NATIVE_WITH_PRELOAD), ...files })
    await sibling.sh(`${command} install`)
    await project.sh(`${command} install`)
    expect(await project.shapes()).toEqual(BOTH_SHAPES)
    expect(await sibling.shapes()).toEqual({ buckets: null, snapshot: null, result: 'success' })
    expect(await sibling.shapes('.', 'node', {}, 'agent-sdk-rate-limits')).toEqual(BOTH_SHAPES)
    expect(await project.sh('node_modules/.bin/agent-sdk-rate-limits conform --fixture one-shot')).toContain(': OK')
  })
})

it('runs under Bun', async () => {
  const project = await createProject('bun 1.5', { 'package.json': createManifest(NATIVE_WITH_PRELOAD) })
  await project.sh('bun install --linker isolated')
  expect(await project.shapes('.', 'bun')).toEqual(BOTH_SHAPES)
  expect(await project.shapes('.', 'bun', {}, 'agent-sdk-rate-limits')).toEqual(BOTH_SHAPES)
})

// From git the package has to be built, which each of these tools but npm 11 must be told to allow.
describe('from a git URL', () => {
  const key = `agent-sdk-rate-limits@${inject('sources').git}#${inject('commit')}`
  const manifest = createManifest(SCRIPT_CLI, 'git')

  it.for([
    ['npm 11', {}],
    ['npm 12', { '.npmrc': 'allow-git=root' }],
    ['pnpm 10', { 'pnpm-workspace.yaml': `onlyBuiltDependencies: ["${key}"]` }],
    ['pnpm 12', { 'pnpm-workspace.yaml': `allowBuilds: { "${key}": true }` }],
    [
      'yarn 4',
      {
        'package.json': createManifest(SCRIPT_CLI, 'gitServer'),
        '.yarnrc.yml': 'nodeLinker: node-modules\napprovedGitRepositories: ["git://127.0.0.1*/**"]',
      },
    ],
    [
      'bun 1.5',
      {
        'package.json': { ...manifest, trustedDependencies: ['agent-sdk-rate-limits'] },
      },
    ],
  ] as const)('%s', async ([tool, files], { skip }) => {
    skip(tool === 'npm 12' && !HAS_NODE_22, 'npm 12 needs Node 22')
    const project = await createProject(tool, { 'package.json': manifest, ...files })
    await project.sh(`${tool.split(' ')[0]} install`)
    expect(await project.shapes()).toEqual(BOTH_SHAPES)
    expect(await project.sh('node_modules/.bin/agent-sdk-rate-limits conform --fixture one-shot')).toContain(': OK')
  })
})
