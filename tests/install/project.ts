import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { expect, inject } from 'vitest'
import { createBareEnvironment } from '../../conformance/mock/environment.js'
import { SDK_NAME } from '../../src/base/sdk-package.js'
import { installInCache } from '../../src/patching/releases.js'
import {
  createFixture,
  createResponse,
  createTemporaryDirectory,
  PROGRAMS,
  runProcess,
  startTestMock,
} from '../harness.js'

export const BOTH_SHAPES = { buckets: 0.07, snapshot: 7, result: 'success' }
export const HAS_NODE_22 = Number.parseInt(process.versions.node, 10) >= 22

const platform = `${process.platform}-${process.arch}`
/** The package, its version and its command's file. */
const TOOLS = {
  'npm 11': ['npm', '11.19.1', 'npm/bin/npm-cli.js'],
  'npm 12': ['npm', '12.2.3', 'npm/bin/npm-cli.js'],
  'pnpm 10': ['pnpm', '10.34.11', 'pnpm/bin/pnpm.cjs'],
  'pnpm 12': ['pnpm', '12.31.0', `@pnpm/exe.${platform}/pnpm`],
  'yarn 1': ['yarn', '1.22.22', 'yarn/bin/yarn.js'],
  'yarn 4': ['@yarnpkg/cli-dist', '4.19.0', '@yarnpkg/cli-dist/bin/yarn.js'],
  'bun 1.5': ['bun', '1.5.0', `@oven/bun-${platform.replace('arm64', 'aarch64')}/bin/bun`],
}
export type Tool = keyof typeof TOOLS

export const createManifest = (sdk: string, source = 'tarball', rest = {}) => ({
  name: 'consumer',
  private: true,
  scripts: { postinstall: 'agent-sdk-rate-limits apply' },
  dependencies: { [SDK_NAME]: sdk, 'agent-sdk-rate-limits': inject('sources')[source] },
  ...rest,
})

/** An empty project, at a path with a space, worked on through a shell that has one package manager. */
export async function createProject(tool: Tool, files: Record<string, object | string>) {
  const root = createTemporaryDirectory()
  const directory = join(root, 'my project')
  const [name, version, file] = TOOLS[tool]
  symlinkSync(join(await installInCache(name, version), 'node_modules', file), join(root, tool.split(' ')[0]))
  mkdirSync(inject('toolHome'), { recursive: true })
  const bare = createBareEnvironment(inject('toolHome'))
  const registry = inject('registry')
  const env = {
    ...bare,
    PATH: root + delimiter + bare.PATH,
    TMPDIR: root,
    NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
    SSL_CERT_FILE: process.env.SSL_CERT_FILE,
    npm_config_registry: registry,
    npm_config_audit: 'false',
    npm_config_prefer_offline: 'true',
    pnpm_config_registry: registry,
    YARN_NPM_REGISTRY_SERVER: registry,
    ...(tool === 'yarn 1' && { YARN_REGISTRY: registry }),
    // The newest SDK is often younger than these tools like.
    pnpm_config_minimum_release_age: '0',
    YARN_NPM_MINIMAL_AGE_GATE: '0',
  }

  const project = {
    directory,
    read: (path: string) => readFileSync(join(directory, path), 'utf8'),
    write(path: string, content: object | string) {
      mkdirSync(dirname(join(directory, path)), { recursive: true })
      writeFileSync(join(directory, path), typeof content === 'string' ? content : JSON.stringify(content, null, 2))
    },
    attempt: (line: string) => runProcess('sh', ['-c', line], { cwd: directory, env }),
    async sh(line: string) {
      const { code, stdout, stderr } = await project.attempt(line)
      expect(code, `${line}\n${stdout}${stderr}`).toBe(0)
      return stdout
    },
    /** What an ordinary program in `subdirectory` sees. */
    async shapes(subdirectory = '.', runtime = 'node', options = {}, from = SDK_NAME) {
      const mock = await startTestMock(createFixture([createResponse(0.07)]))
      project.write(
        join(subdirectory, 'main.mjs'),
        readFileSync(join(PROGRAMS, 'print-shapes.mjs'), 'utf8').replace(SDK_NAME, from),
      )
      const { code, stdout, stderr } = await runProcess(
        'sh',
        ['-c', `${runtime} main.mjs "$0"`, JSON.stringify(options)],
        {
          cwd: join(directory, subdirectory),
          env: { ...mock.env, PATH: env.PATH },
        },
      )
      expect(code, stderr).toBe(0)
      return JSON.parse(stdout)
    },
  }
  for (const [path, content] of Object.entries(files)) project.write(path, content)
  return project
}
