// What every store must do. `createStores` returns a function whose stores all share one new location.

import { setTimeout as sleep } from 'node:timers/promises'
import { expect, it, vi } from 'vitest'
import { AccountClient } from '../src/account/client.js'
import { createRefreshLock } from '../src/account/refresh-lock.js'
import { AdmissionController } from '../src/budget/admission-controller.js'
import { RunRecorder } from '../src/budget/run-recorder.js'
import { UsageRefresher } from '../src/sdk/refresher.js'
import { captureWarnings, createReading, openClient, toPercents, waitUntil } from './account-harness.js'

function createUsageResponse(percent: number) {
  const five_hour = { utilization: percent, resets_at: new Date(Date.now() + 9e6).toISOString() }
  return { rate_limits: { five_hour, seven_day_opus: null } }
}

function createRefresher(client, getUsage) {
  const begin = () => {
    const startedAtMs = Date.now()
    return (report) => client.recordReport(report, { startedAtMs, arrivedAtMs: Date.now() })
  }
  const query = { usage_EXPERIMENTAL_MAY_CHANGE_DO_NOT_RELY_ON_THIS_API_YET: getUsage }
  return new UsageRefresher(query, begin, createRefreshLock(client, new AbortController().signal))
}

export function testStoreContract(createStores: () => Promise<() => unknown>) {
  async function openPair() {
    const store = await createStores()
    return { store, first: await openClient(await store()), second: await openClient(await store()) }
  }

  it('across-processes: a reading reaches the others by notification, and whoever opens later', async () => {
    const { store, first, second } = await openPair()
    const changes = []
    second.account.onChange((change) => changes.push(change))
    await first.report(41)
    await first.report(42)
    await waitUntil(() => changes.map(toPercents)).toEqual([{ five_hour: 41 }, { five_hour: 42 }])
    expect(changes[0]).not.toHaveProperty('previous')
    expect(changes[1]).toMatchObject({
      cause: 'response',
      changed: ['rateLimits'],
      previous: { rateLimits: [{ percentUsed: 41 }] },
    })
    expect((await openClient(await store())).getPercents()).toEqual({ five_hour: 42 })
    expect((await openClient(await store(), 'Work')).getPercents()).toEqual({})
  })

  it('writes once for a reading, and does no I/O while idle', async () => {
    const store = await (await createStores())()
    const { report } = await openClient(store)
    const update = vi.spyOn(store, 'update')
    await report(5)
    await new Promise((resolve) => setTimeout(resolve, 200))
    expect(update).toHaveBeenCalledOnce()
    update.mockRestore()
    const spies = [vi.spyOn(store, 'read'), vi.spyOn(store, 'update')]
    await new Promise((resolve) => setTimeout(resolve, 600))
    expect(spies.flatMap((spy) => spy.mock.calls)).toEqual([])
  })

  it('no-rewind: an older response lowers nothing and lifts no block, but a later drop shows', async () => {
    const { first, second } = await openPair()
    await first.report(
      {
        readings: [createReading(100)],
        status: { outcome: 'rejected', claims: [{ kind: 'five_hour', resetsAtSeconds: createReading(100).resetsAt }] },
      },
      1000,
      100,
    )
    await second.report({ readings: [createReading(80)], status: { outcome: 'allowed', claims: [] } }, 5000)
    await first.account.replica.sync()
    for (const { account } of [first, second]) {
      expect(account.current()).toMatchObject({ rateLimits: [{ percentUsed: 100 }], plan: { state: 'blocked' } })
      expect(Date.now() - Date.parse(account.current().rateLimits[0].observedAt)).toBeGreaterThan(850)
    }
    await second.report(97)
    await waitUntil(() => first.account.current()).toMatchObject({
      rateLimits: [{ percentUsed: 97 }],
      plan: { state: 'ok' },
    })
  })

  it('loses no update when many write at once', async () => {
    const store = await createStores()
    const clients = await Promise.all(Array.from({ length: 20 }, async () => openClient(await store())))
    await Promise.all(
      clients.map(({ report }, index) => report({ readings: [createReading(index, 9000, `seven_day_${index}`)] })),
    )
    expect(Object.keys((await openClient(await store())).getPercents())).toHaveLength(20)
  })

  it('outlives: one alert for many readings, and the reset event with nobody writing', async () => {
    const { store, first, second } = await openPair()
    const events = []
    second.account.onThreshold(90, ({ percentUsed }) => events.push(percentUsed))
    second.account.onChange(({ cause }) => cause === 'reset' && events.push(cause))
    const window = createReading(92, 2)
    for (let count = 0; count < 50; count++) await first.report({ readings: [window] })
    await waitUntil(() => events).toEqual([92, 'reset'])
    expect((await openClient(await store())).getPercents()).toEqual({})
  })

  it('forgets for everyone, and an idle holder does not restore the usage', async () => {
    const { store, first, second } = await openPair()
    await first.report(95)
    await waitUntil(second.getPercents).toEqual({ five_hour: 95 })
    await second.account.forget()
    await first.report({ readings: [createReading(3, 9000, 'seven_day')] })
    expect({ holder: first.getPercents(), opened: (await openClient(await store())).getPercents() }).toEqual({
      holder: { seven_day: 3 },
      opened: { seven_day: 3 },
    })
  })

  it('one-pull: those who ask at once share one refresh, and its back-off', async () => {
    const store = await createStores()
    const clients = await Promise.all(Array.from({ length: 10 }, async () => openClient(await store())))
    const getUsage = vi.fn()
    const refreshers = clients.map(({ client }) => createRefresher(client, getUsage))
    const refreshAll = () => Promise.all(refreshers.map((refresher) => refresher.refresh()))
    getUsage.mockImplementation(() => sleep(50, createUsageResponse(7)))
    expect(await refreshAll()).toEqual(Array(10).fill({ refreshed: true }))
    expect(getUsage).toHaveBeenCalledOnce()
    expect(clients.map(({ getPercents }) => getPercents())).toEqual(Array(10).fill({ five_hour: 7 }))
    getUsage.mockImplementation(() => sleep(50, {}))
    expect((await refreshAll()).map(({ reason }) => reason).sort()).toEqual([...Array(9).fill('backing-off'), 'failed'])
    await refreshAll()
    expect(getUsage).toHaveBeenCalledTimes(2)
  })

  it('one-pull: twenty queries in a row share the five-minute interval of modelWindows', async () => {
    const { account } = await openClient(await (await createStores())())
    const getUsage = vi.fn(async () => createUsageResponse(7))
    for (let count = 0; count < 20; count++)
      await createRefresher(new AccountClient(account), getUsage).refresh(300_000)
    expect(getUsage).toHaveBeenCalledOnce()
  })

  it('a refresh lease that ends in the far future holds nobody', async () => {
    const store = await (await createStores())()
    const leases = [{ id: 'other', type: 'refresh', expiresAtMs: Date.now() + 86_400_000 }]
    const pull = { leasedUntil: Date.now() + 86_400_000, retryAt: Date.now() + 86_400_000 }
    await store.update('work', () =>
      JSON.stringify({ formatVersion: 1, name: 'work', since: 0, facts: [], pull, leases }),
    )
    const { client } = await openClient(store)
    expect(await createRefresher(client, async () => createUsageResponse(7)).refresh()).toEqual({ refreshed: true })
  })

  it('ceiling: concurrent requests get only the reservations that fit, and the rest follow in order', async () => {
    const store = await createStores()
    const clients = await Promise.all(Array.from({ length: 6 }, async () => openClient(await store())))
    await clients[0].report(85)
    const admitted = []
    for (const [index, { client }] of clients.entries()) {
      // With the margin of the prior rate, two of these fit between 85.5 and 90.
      const controller = new AdmissionController(client, { budget: { maxPercent: 90 } })
      void controller
        .acquire({ model: 'sonnet', promptTokens: 20_000 })
        .then((admission) => admitted.push({ index, admission }))
      await waitUntil(() => client.record.leases).toHaveLength(index + 1)
    }
    for (let count = 2; count <= 6; count++) {
      await waitUntil(() => admitted.length).toBe(count)
      await sleep(30)
      expect(admitted.map(({ index }) => index)).toEqual([0, 1, 2, 3, 4, 5].slice(0, count))
      admitted[count - 2].admission.release()
    }
  })

  it('attribution: costs add up per label across processes, each exactly once', async () => {
    const { store, first, second } = await openPair()
    await first.report(10)
    await second.client.sync()
    const record = ({ client }, label, count) =>
      new AdmissionController(client, { label }).costs.record('sonnet', { input: count * 150_000 })
    record(first, '__proto__', 1)
    record(second, 'b', 1)
    record(second, '__proto__', 2)
    await Promise.all([first.client.sync(), second.client.sync()])
    await first.report(18)
    const { five_hour } = (await openClient(await store())).account.getUsageByLabel()
    expect(Object.entries(five_hour.labels)).toEqual([
      ['__proto__', expect.closeTo(6, 1)],
      ['b', expect.closeTo(2, 1)],
    ])
    expect(five_hour.unattributed).toBe(10)
  })

  it('saved-budget: a change reaches an open account, and outlives forget() and a change of login', async () => {
    captureWarnings()
    const { store, first, second } = await openPair()
    const budget = { maxPercent: { seven_day: 70 }, whenSpent: 'wait' }
    await first.account.saveBudget(budget)
    await waitUntil(() => second.account.getSavedBudget()).toEqual(budget)
    await expect(second.account.saveBudget({ maxPercent: 0.5 })).rejects.toThrow('fraction')
    await second.account.forget()
    for (const email of ['one@example.invalid', 'two@example.invalid']) first.client.identifyLogin({ email })
    await first.client.sync()
    expect((await openClient(await store())).account.getSavedBudget()).toEqual(budget)
    await second.account.saveBudget(undefined)
    await waitUntil(() => first.account.getSavedBudget()).toBeUndefined()
  })

  it('runs: two processes record theirs at once, newest first, and they outlive forget()', async () => {
    const { first, second } = await openPair()
    const [older, newer] = [first, second].map(
      ({ account }, index) => new RunRecorder(account, `id${index}`, `a\n${index}`, () => ({ five_hour: index })),
    )
    older.record({ type: 'admitted', model: 'sonnet' })
    await sleep(20)
    newer.record({ type: 'paused', state: { state: 'waiting', reason: 'pace', windows: [] }, message: '' })
    await older.end()
    await first.account.forget()
    await waitUntil(() => first.account.listRuns()).toMatchObject([
      { label: 'a\n1', state: 'waiting', reason: 'pace', points: { five_hour: 1 } },
      { label: 'a\n0', state: 'finished', models: ['sonnet'], endedAt: expect.any(String) },
    ])
    await newer.end()
  })

  it('store: reads and writes work when notifications do not, with one warning', async () => {
    const store = await createStores()
    const first = await openClient(await store())
    await first.report(95)
    const warned = captureWarnings()
    const second = await openClient({ ...(await store()), watch: async () => Promise.reject(new Error('ENOSPC')) })
    expect(second.account.check({ maxPercent: 90 }).state).toBe('spent')
    await second.report(96)
    await waitUntil(first.getPercents).toEqual({ five_hour: 96 })
    await first.report(97)
    await waitUntil(second.getPercents).toEqual({ five_hour: 97 })
    expect(warned).toEqual([expect.stringContaining('ENOSPC')])
  })

  it("other-login: starts afresh with a warning, and neither is judged on the other's usage", async () => {
    const { store, first, second } = await openPair()
    const warned = captureWarnings()
    first.client.identifyLogin({ email: 'one@example.invalid' })
    await first.report(95)
    await waitUntil(second.getPercents).toEqual({ five_hour: 95 })
    second.client.identifyLogin({ email: 'two@example.invalid' })
    expect(second.getPercents()).toEqual({})
    await second.report(4)
    await waitUntil(() => first.client.isShared).toBe(false)
    await first.report(96)
    expect((await openClient(await store())).getPercents()).toEqual({ five_hour: 4 })
    expect(warned).toEqual([expect.stringContaining("another login's")])
    expect(await (await store()).read('work')).not.toContain('example')
  })

  it('leaves a record of a newer format alone, with one warning', async () => {
    const store = await (await createStores())()
    await store.update('work', () => '{"formatVersion":2}')
    const warned = captureWarnings()
    const { account, report, getPercents: own } = await openClient(store)
    await report(5)
    await account.forget()
    await report(6)
    await account.close()
    expect({ percents: own(), stored: await store.read('work'), warned }).toEqual({
      percents: { five_hour: 6 },
      stored: '{"formatVersion":2}',
      warned: [expect.stringContaining('format 2')],
    })
  })

  it.each([
    '',
    '{"formatVersion":1,"na',
    'null',
    '{"formatVersion":1,"name":"work","since":0,"pull":{},"facts":[{"topic":"window"}]}',
  ])('repairs the corrupt record %j, with one warning', async (text) => {
    const store = await createStores()
    const { report } = await openClient(await store())
    await report(5)
    await new Promise((resolve) => setTimeout(resolve, 100))
    const warned = captureWarnings()
    const raw = await store()
    await raw.update('work', () => text)
    await waitUntil(async () => (await raw.read('work')) ?? '').toContain('five_hour')
    expect(warned).toEqual([expect.stringMatching(/corrupt|deleted/)])
  })

  it('waitForBudget: ends when there is room, gives up past maxWaitMs, and rejects on abort', async () => {
    const { first, second } = await openPair()
    await first.report(95)
    expect(await second.account.waitForBudget({ maxPercent: 90, maxWaitMs: 1000 })).toMatchObject({
      state: 'spent',
      windows: ['five_hour'],
    })
    await expect(second.account.waitForBudget({ maxPercent: 90 }, { signal: AbortSignal.timeout(20) })).rejects.toThrow(
      /abort/,
    )
    const waiting = second.account.waitForBudget({ maxPercent: 90 })
    await first.report(10)
    expect(await waiting).toEqual({ state: 'ok' })
  })
}
