// Needs redis-server or valkey-server on PATH. A missing one fails the run.
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { captureWarnings, openClient, waitUntil } from '../account-harness.js'
import { createFixture, createResponse, LATEST, runForReport, startTestMock, useProject } from '../harness.js'
import { testStoreContract } from '../store-contract.js'
import { startServer } from './harness.js'

describe('redis', () => {
  testStoreContract(async () => (await startServer()).createStore)

  it('writers that conflict take turns, so that each change runs about once', async () => {
    const { createStore } = await startServer()
    const stores = await Promise.all(Array.from({ length: 30 }, createStore))
    let changeCount = 0
    const increment = (text = '0') => {
      changeCount++
      return String(Number(text) + 1)
    }
    await Promise.all(
      stores.map(async (store) => {
        for (let index = 0; index < 10; index++) await store.update('count', increment)
      }),
    )
    expect(await stores[0].read('count')).toBe('300')
    expect(changeCount).toBeLessThan(375)
  })

  it('works alone while the server is down, with one warning each, and shares again after its restart', async () => {
    const { createStore, stop, restart } = await startServer()
    const [first, second] = [await openClient(await createStore()), await openClient(await createStore())]
    await first.report(5)
    await waitUntil(second.getPercents).toEqual({ five_hour: 5 })
    const warnings = captureWarnings()
    await stop()
    await first.report(6)
    await first.report(7)
    expect({ first: first.getPercents(), second: second.getPercents() }).toEqual({
      first: { five_hour: 7 },
      second: { five_hour: 5 },
    })
    await restart()
    await waitUntil(second.getPercents).toEqual({ five_hour: 7 })
    await second.report(8)
    await waitUntil(first.getPercents).toEqual({ five_hour: 8 })
    expect(warnings).toEqual([expect.stringContaining('Redis'), expect.stringContaining('Redis')])
  })
})

describe('hosts with real queries', () => {
  const sdk = useProject(LATEST, 'stock')

  async function runOneShot(url: string, percent: number, CLOCK_AHEAD_MS: number, rest = {}) {
    const mock = await startTestMock(createFixture([createResponse(percent / 100, rest)]))
    return runForReport(mock, join(sdk.project, 'one-shots.mjs'), [], { REDIS_URL: url, CLOCK_AHEAD_MS })
  }

  it('whose clocks differ by an hour keep their order, and exit by themselves', async () => {
    const { url, createStore } = await startServer()
    const { account, getPercents } = await openClient(await createStore())
    for (const [percent, aheadMs, before] of [
      [50, 3_600_000, undefined],
      [48, -3_600_000, 50],
      [47, 0, 48],
      [46, 3_600_000, 47],
    ]) {
      expect((await runOneShot(url, percent, aheadMs)).before).toBe(before)
      await waitUntil(getPercents).toEqual({ five_hour: percent })
      expect(Math.abs(Date.parse(account.current().rateLimits[0].observedAt) - Date.now())).toBeLessThan(60_000)
    }
  })
})
