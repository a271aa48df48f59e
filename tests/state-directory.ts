import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { createBareEnvironment } from '../conformance/mock/environment.js'
import { fileStore } from '../src/account/stores/file.js'
import { openClient } from './account-harness.js'
import { COMMAND, createTemporaryDirectory, runForReport, startProcess } from './harness.js'

export const SUBSCRIPTION = {
  login: 'subscription',
  account: { windows: { five_hour: { percent: 40 }, seven_day: { percent: 12 } } },
}

/** Returns an empty file store, with ways to run `usage` and queries on it in `sdk`'s project. */
export function createStateDirectory(sdk: { project: string }) {
  const directory = createTemporaryDirectory()
  const env = { AGENT_SDK_RATE_LIMITS_HOME: directory }
  const startUsage = (args: string[], more = {}) => {
    const started = startProcess(process.execPath, [COMMAND, 'usage', ...args], {
      cwd: sdk.project,
      env: { ...createBareEnvironment(createTemporaryDirectory()), ...more, ...env },
    })
    onTestFinished(() => void started.child.kill())
    return started
  }
  return {
    directory,
    startUsage,
    runUsage: (...args: string[]) => startUsage(args).ended,
    getFile: () =>
      join(
        directory,
        readdirSync(directory).find((name) => name.endsWith('.json')),
      ),
    openClient: (name?: string) => openClient(fileStore(directory), name),
    runOneShots: (mock, argument = '1', more = {}) =>
      runForReport(mock, join(sdk.project, 'one-shots.mjs'), [argument], { ...env, ...more }),
  }
}
