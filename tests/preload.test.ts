import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { buildSync } from 'esbuild'
import { describe, expect, it, onTestFinished } from 'vitest'
import { getBundledCli } from '../scripts/lib/development-sdk.js'
import { ADDED_DIRECTORY } from '../src/base/sdk-package.js'
import {
  createFixture,
  createResponse,
  createTemporaryDirectory,
  LATEST,
  NATIVE_WITH_PRELOAD,
  runForReport,
  SCRIPT_CLI,
  selectMatrix,
  startTestMock,
  useProject,
} from './harness.js'

const BOTH_SHAPES = { buckets: 0.07, snapshot: 7, result: 'success' }
const NO_USAGE = { buckets: null, snapshot: null, result: 'success' }

async function readShapes(program: string, options = {}, env = {}) {
  return runForReport(
    await startTestMock(createFixture([createResponse(0.07)])),
    program,
    [JSON.stringify(options)],
    env,
  )
}

describe.each(selectMatrix([NATIVE_WITH_PRELOAD], [SCRIPT_CLI]))('the preload on %s', (version) => {
  const sdk = useProject(version)
  const getProgramPath = () => join(sdk.project, 'print-shapes.mjs')

  it("keeps the caller's own preloads, and shows hooks and MCP servers only those", async () => {
    const directory = createTemporaryDirectory()
    const getPath = (name: string) => join(directory, name)
    for (const name of ['bun', 'node', 'args']) {
      const source = `require('node:fs').appendFileSync(${JSON.stringify(getPath(`${name}.log`))}, process.execPath + '\\n')`
      writeFileSync(getPath(`${name}.cjs`), source)
    }
    const env = { BUN_OPTIONS: `--preload ${getPath('bun.cjs')}`, NODE_OPTIONS: `--require ${getPath('node.cjs')}` }
    const hooks = { UserPromptSubmit: [{ hooks: [{ type: 'command', command: `env > ${getPath('hook.env')}` }] }] }
    const options = {
      extraArgs: { settings: JSON.stringify({ hooks }) },
      mcpServers: { probe: { command: 'sh', args: ['-c', `env > ${getPath('mcp.env')}`] } },
      ...(version === SCRIPT_CLI && { executableArgs: ['--require', getPath('args.cjs')] }),
    }
    expect(await readShapes(getProgramPath(), options, env)).toEqual(BOTH_SHAPES)
    expect(existsSync(getPath(version === SCRIPT_CLI ? 'args.log' : 'bun.log'))).toBe(true)
    expect(readFileSync(getPath('hook.env'), 'utf8').split('\n')).toContain(`BUN_OPTIONS=${env.BUN_OPTIONS}`)
    for (const name of ['hook.env', 'mcp.env']) expect(readFileSync(getPath(name), 'utf8')).not.toContain('preload.cjs')
  })

  it('loses only the usage when its file is missing', async () => {
    const preloadPath = join(sdk.directory, ADDED_DIRECTORY, 'preload.cjs')
    renameSync(preloadPath, `${preloadPath}.gone`)
    onTestFinished(() => renameSync(`${preloadPath}.gone`, preloadPath))
    expect(await readShapes(getProgramPath())).toEqual(NO_USAGE)
  })

  it("runs when the executable named is the SDK's own", async () => {
    expect(await readShapes(getProgramPath(), { pathToClaudeCodeExecutable: getBundledCli(sdk) })).toEqual(BOTH_SHAPES)
  })

  it('stays out of any other executable', async () => {
    const launcher = join(createTemporaryDirectory(), 'launcher')
    const command = version === SCRIPT_CLI ? `node ${getBundledCli(sdk)}` : getBundledCli(sdk)
    writeFileSync(launcher, `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 })
    expect(await readShapes(getProgramPath(), { pathToClaudeCodeExecutable: launcher })).toEqual(NO_USAGE)
  })

  it.each(selectMatrix([`two  spaces, it's "quoted" café 日本 $HOME \`x\` (y) & ;`], ['100% #1?']))(
    'works from a directory named %s',
    async (name) => {
      const root = createTemporaryDirectory()
      symlinkSync(join(dirname(sdk.project), 'node_modules'), join(root, 'node_modules'))
      cpSync(sdk.project, join(root, name), { recursive: true })
      expect(await readShapes(join(root, name, 'print-shapes.mjs'))).toEqual(BOTH_SHAPES)
    },
  )

  // Node resolves no package under such a path, so only a bundle can run there, and only with a native CLI.
  it.runIf(version !== SCRIPT_CLI)('lets the CLI start from a directory with a backslash in its name', async () => {
    const root = createTemporaryDirectory()
    const project = join(root, 'back\\slash')
    symlinkSync(join(dirname(sdk.project), 'node_modules'), join(root, 'node_modules'))
    cpSync(sdk.project, project, { recursive: true })
    const outfile = join(root, 'bundle.cjs')
    const anchor = JSON.stringify(pathToFileURL(join(project, 'bundle.cjs')))
    buildSync({
      entryPoints: [getProgramPath()],
      outfile,
      bundle: true,
      platform: 'node',
      define: { 'import.meta.url': anchor },
    })
    expect(await readShapes(outfile)).toMatchObject({
      result: 'success',
    })
  })
})

describe.each(selectMatrix([NATIVE_WITH_PRELOAD], [SCRIPT_CLI, LATEST]))(
  'a consumer of %s, bundled with esbuild',
  (version) => {
    const sdk = useProject(version)
    const BANNERS = {
      esm: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);",
      cjs: "const importMetaUrl = require('node:url').pathToFileURL(__filename).href;",
    }

    function writeBundle(directory: string, format: 'esm' | 'cjs') {
      const outfile = join(directory, format === 'esm' ? 'bundle.mjs' : 'bundle.cjs')
      mkdirSync(directory, { recursive: true })
      onTestFinished(() => rmSync(outfile))
      buildSync({
        entryPoints: [join(sdk.project, 'print-shapes.mjs')],
        outfile,
        format,
        bundle: true,
        minify: true,
        platform: 'node',
        banner: { js: BANNERS[format] },
        define: format === 'cjs' ? { 'import.meta.url': 'importMetaUrl' } : {},
      })
      return outfile
    }

    it.each(selectMatrix(['cjs'], ['esm']))(
      'gets both shapes as %s, in its project or away from it',
      async (format) => {
        const options = { pathToClaudeCodeExecutable: getBundledCli(sdk) }
        expect(await readShapes(writeBundle(join(sdk.project, 'out'), format), options)).toEqual(BOTH_SHAPES)
        // The sandbox shares its native CLI with an unpatched install, from which no preload can be found.
        const away = version === NATIVE_WITH_PRELOAD ? NO_USAGE : BOTH_SHAPES
        expect(await readShapes(writeBundle(createTemporaryDirectory(), format), options)).toEqual(away)
      },
    )
  },
)
