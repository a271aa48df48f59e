import { expect, it } from 'vitest'
import { LATEST, NATIVE_WITH_PRELOAD } from '../harness.js'
import { BOTH_SHAPES, createManifest, createProject, HAS_NODE_22 } from './project.js'

const COMMAND = 'node_modules/.bin/agent-sdk-rate-limits'
const createManifestWithoutApply = (sdk: string, rest = {}) => createManifest(sdk, 'tarball', { scripts: {}, ...rest })

function merge(project, tool: string, config: string) {
  if (tool.startsWith('pnpm')) project.write('pnpm-workspace.yaml', config)
  else project.write('package.json', { ...JSON.parse(project.read('package.json')), ...JSON.parse(config) })
}

it.for([
  ['npm 11', 'patch-package', LATEST],
  ['npm 12', 'npm', LATEST],
  ['pnpm 10', '', LATEST],
  ['pnpm 12', '', NATIVE_WITH_PRELOAD],
  ['yarn 4', '', LATEST],
  ['bun 1.5', '', LATEST],
] as const)('%s applies what export %s writes for %s', async ([tool, argument, sdk], { skip }) => {
  skip(tool === 'npm 12' && !HAS_NODE_22, 'npm 12 needs Node 22')
  const install = `${tool.split(' ')[0]} install`
  const project = await createProject(tool, {
    'package.json': createManifestWithoutApply(sdk, tool === 'npm 11' && { devDependencies: { 'patch-package': '8' } }),
    ...(tool === 'yarn 4' && { '.yarnrc.yml': 'nodeLinker: node-modules\n' }),
  })
  await project.sh(install)
  merge(project, tool, await project.sh(`${COMMAND} export ${argument}`))
  await project.sh(install)
  expect(await project.shapes()).toEqual(BOTH_SHAPES)
  expect(await project.sh(`${COMMAND} status`)).toContain('is patched')
})

it("under Yarn Plug'n'Play apply points to export, which works", async () => {
  const project = await createProject('yarn 4', { 'package.json': createManifestWithoutApply(NATIVE_WITH_PRELOAD) })
  await project.sh('yarn install')
  expect(await project.attempt('yarn agent-sdk-rate-limits apply')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Plug'n'Play.*export yarn/),
  })
  merge(project, 'yarn', await project.sh('yarn agent-sdk-rate-limits export'))
  await project.sh('yarn install')
  expect(await project.shapes('.', 'yarn node')).toEqual(BOTH_SHAPES)
})

it("with pnpm's global virtual store apply points to export, which works", async () => {
  const setting = 'virtualStoreType: global\n'
  const project = await createProject('pnpm 12', {
    'package.json': createManifestWithoutApply(LATEST),
    'pnpm-workspace.yaml': setting,
  })
  await project.sh('pnpm install')
  expect(await project.attempt(`${COMMAND} apply`)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/other projects may share it.*export/),
  })
  merge(project, 'pnpm', setting + (await project.sh(`${COMMAND} export`)))
  await project.sh('pnpm install')
  expect(await project.shapes()).toEqual(BOTH_SHAPES)
})
