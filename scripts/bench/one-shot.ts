// Runs a whole program that makes one query, on a mock of its own.
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { createMockOptions } from '../../conformance/driver/sdk.js'
import type { ScriptedResponse } from '../../conformance/fixture/schema.js'
import type { Mock, MockOptions } from '../../conformance/mock/public-types.js'
import { startMock } from '../../conformance/mock/start.js'
import { getEntryFile } from '../../src/patching/manifest.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { installSelf } from '../lib/install-self.js'
import { getSubjectPath, runNode } from './measure.js'
import { createFixture } from './workload.js'

/** One side of a comparison. The prompt is repeated to fill `promptBytes`. */
export type Arm = { entry: string; options?: object; accountName?: string; prompt?: string; promptBytes?: number }
export type OneShotResult = { importMs: number; totalMs: number; counts: Record<string, number>; isStopped: boolean }

export const createStockArm = ({ directory }: Sandbox, options?: object): Arm => ({
  entry: join(directory, 'sdk.mjs'),
  options,
})

export const createPatchedArm = ({ directory }: Sandbox, options?: object): Arm => ({
  entry: join(directory, getEntryFile('sdk', 'mjs')),
  options,
})

export const createLibraryArm = ({ project }: Sandbox, options?: object): Arm => ({
  entry: join(installSelf(project), 'dist/library/index.js'),
  options,
})

export async function runArm(mock: Mock, arm: Arm, stateDirectory = mock.home): Promise<OneShotResult> {
  const options = { ...createMockOptions(mock), allowedTools: ['Bash'], ...arm.options }
  const job = JSON.stringify({ ...arm, entry: pathToFileURL(arm.entry).href, options })
  const env = { ...mock.env, AGENT_SDK_RATE_LIMITS_HOME: stateDirectory }
  return JSON.parse(await runNode([getSubjectPath('one-shot'), job], mock.home, env))
}

export async function runOneShot(
  arm: Arm,
  responses: ScriptedResponse[],
  { stateDirectory, onExchange }: MockOptions & { stateDirectory?: string } = {},
): Promise<OneShotResult> {
  const mock = await startMock(createFixture(responses), { onExchange })
  try {
    const result = await runArm(mock, arm, stateDirectory)
    const snapshotCount = /claude-agent-sdk.sdk\.mjs$/.test(arm.entry) ? undefined : responses.length
    if (result.isStopped || result.counts.rate_limits_snapshot !== snapshotCount)
      throw new Error(`A run of ${arm.entry} did not deliver one snapshot per response.`)
    return result
  } finally {
    await mock.close()
  }
}
