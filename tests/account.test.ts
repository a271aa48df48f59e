// The account, with real queries in processes of their own.

import { chmodSync, existsSync, readdirSync, readFileSync, utimesSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, it, onTestFinished } from 'vitest'
import { createReading, waitUntil } from './account-harness.js'
import {
  countRefreshes,
  createFixture,
  createResponse,
  LATEST,
  PROGRAMS,
  runProcess,
  startTestMock,
  useProject,
  writeLogin,
} from './harness.js'
import { createStateDirectory, SUBSCRIPTION } from './state-directory.js'

const sdk = useProject(LATEST, 'stock')
const NOBODY = 65_534

describe('queries on an account', () => {
  it('shared, outlives: one alert for several, stored by their end, and known to the next before its first token', async () => {
    const { runOneShots, openClient, getFile } = createStateDirectory(sdk)
    const mock = await startTestMock(createFixture([createResponse(0.92, { repeat: 3 }), createResponse(0.93)]))
    expect(await runOneShots(mock, '3', { EXIT_AT_ONCE: '1' })).toMatchObject({ alerts: 1, after: 92, warnings: [] })
    await (await openClient()).report({ readings: [createReading(30, 9000, 'seven_day')] })
    // Its snapshots still follow its own responses.
    expect(await runOneShots(mock)).toMatchObject({ before: 92, after: 93, snapshots: [['five_hour']] })
    expect(readFileSync(getFile(), 'utf8')).not.toMatch(/secret|dummy/)
  })

  it('no-rewind: a slow response that ends after a newer one lowers nothing', async () => {
    const { runOneShots } = createStateDirectory(sdk)
    const mock = await startTestMock(
      createFixture([
        createResponse(0.5, { finishAfter: 'later' }),
        createResponse(0.55),
        createResponse(0.55, { name: 'later' }),
      ]),
    )
    const slow = runOneShots(mock)
    await waitUntil(() => mock.exchanges.length).toBe(1)
    expect((await runOneShots(mock)).after).toBe(55)
    await fetch(`${mock.url}/v1/messages`, { method: 'POST', body: '{"messages":[]}' })
    expect((await slow).after).toBe(55)
  })

  it('one-pull: ten processes that ask at once make one request', async () => {
    const { runOneShots } = createStateDirectory(sdk)
    // A home each, so that the CLIs cannot share a response themselves.
    const mocks = await Promise.all(Array.from({ length: 10 }, () => startTestMock(createFixture([{}], SUBSCRIPTION))))
    const reports = await Promise.all(mocks.map((mock) => runOneShots(mock, 'refresh')))
    expect(reports.map(({ refresh, after }) => [refresh, after])).toEqual(Array(10).fill([{ refreshed: true }, 40]))
    expect(mocks.map(countRefreshes).reduce((sum, count) => sum + count)).toBe(1)
  })

  it('other-login: starts afresh, with a warning, and stores no email', async () => {
    const { runOneShots, getFile } = createStateDirectory(sdk)
    async function runAs(emailAddress: string, response: object) {
      const mock = await startTestMock(createFixture([response], { login: 'subscription' }))
      writeLogin(mock, emailAddress)
      return runOneShots(mock)
    }
    await runAs('one@example.invalid', {
      unified: { ...createResponse(0.95).unified, '7d-utilization': '0.8', '7d-reset': '+3d' },
    })
    expect(await runAs('two@example.invalid', createResponse(0.04))).toMatchObject({
      after: 4,
      warnings: [expect.stringContaining("another login's")],
    })
    expect(readFileSync(getFile(), 'utf8')).not.toMatch(/example|seven_day/)
  })

  it('store: a full disk costs one warning and the sharing, and neither the conversation nor the file', async () => {
    const { runOneShots, openClient, getFile, directory } = createStateDirectory(sdk)
    const earlier = await openClient()
    await earlier.report(5)
    await earlier.account.close()
    const before = readFileSync(getFile(), 'utf8')
    const fault = { NODE_OPTIONS: `--require ${join(PROGRAMS, 'store-fault.cjs')}`, STORE_FAULT: 'ENOSPC 0' }
    expect(
      await runOneShots(await startTestMock(createFixture([createResponse(0.06, { repeat: 2 })])), '2', fault),
    ).toMatchObject({
      results: ['success', 'success'],
      after: 6,
      warnings: [expect.stringContaining('ENOSPC')],
    })
    expect({ text: readFileSync(getFile(), 'utf8'), fileCount: readdirSync(directory).length }).toEqual({
      text: before,
      fileCount: 1,
    })
  })

  it('store: a writer that is killed at any point leaves a whole file, and the next one goes on', async () => {
    const { startUsage, openClient, getFile, directory } = createStateDirectory(sdk)
    let step = 0
    for (let isKilled = true; isKilled; step++) {
      const writer = await openClient()
      await writer.report(50 + step)
      await writer.account.close()
      expect({
        hasReading: readFileSync(getFile(), 'utf8').includes(`"utilization":${(50 + step) / 100}`),
        fileCount: readdirSync(directory).length,
      }).toEqual({ hasReading: true, fileCount: 1 })
      const fault = { NODE_OPTIONS: `--require ${join(PROGRAMS, 'store-fault.cjs')}`, STORE_FAULT: `kill ${step}` }
      isKilled = (await startUsage(['work', '--forget'], fault).ended).signal === 'SIGKILL'
      expect(JSON.parse(readFileSync(getFile(), 'utf8')).formatVersion).toBe(1)
      // Once it waits for the lock to go stale by itself.
      if (step !== 2 && existsSync(`${getFile()}.lock`)) utimesSync(`${getFile()}.lock`, 0, 0)
    }
    expect(step).toBeGreaterThan(4)
  })

  it('store: a read-only directory can be read, and a write to it names the cause', async () => {
    const { openClient, directory, getFile } = createStateDirectory(sdk)
    await (await openClient()).report(5)
    // Root may write anywhere, so root runs the project's copy of the command as nobody.
    for (const [path, mode] of [
      [dirname(sdk.project), 0o755],
      [getFile(), 0o444],
      [directory, 0o555],
    ])
      chmodSync(path, mode)
    onTestFinished(() => chmodSync(directory, 0o755))
    const command = join(sdk.project, 'node_modules/agent-sdk-rate-limits/dist/cli.cjs')
    const options = {
      cwd: directory,
      env: { AGENT_SDK_RATE_LIMITS_HOME: directory },
      uid: process.getuid?.() === 0 ? NOBODY : undefined,
    }
    expect(await runProcess(process.execPath, [command, 'usage', 'work'], options)).toMatchObject({
      code: 0,
      stderr: '',
    })
    const { code, stderr } = await runProcess(process.execPath, [command, 'usage', 'work', '--forget'], options)
    expect({ code, causes: stderr.match(/EACCES/g) }).toEqual({ code: 1, causes: ['EACCES'] })
  })
})
