import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { openAccount } from '../src/account/open.js'
import { fileStore, listStoredNames } from '../src/account/stores/file.js'
import { memoryStore } from '../src/account/stores/memory.js'
import { pace } from '../src/usage/pace.js'
import { captureWarnings, createReading, openClient, waitUntil } from './account-harness.js'
import { createTemporaryDirectory } from './harness.js'
import { testStoreContract } from './store-contract.js'

describe('memory', () => {
  it('while many write, a repeated reading waits for the next sync, and a new one does not', async () => {
    const store = memoryStore()
    const clients = await Promise.all(Array.from({ length: 11 }, () => openClient(store)))
    const reading = createReading(5)
    for (const { report } of clients) await report({ readings: [reading] })
    const [{ client }, update] = [clients.at(-1), vi.spyOn(store, 'update')]
    const countWrites = async (utilization: number) => {
      update.mockClear()
      client.recordReport(
        { readings: [{ ...reading, utilization }] },
        { startedAtMs: Date.now(), arrivedAtMs: Date.now() },
      )
      await new Promise(setImmediate)
      return update.mock.calls.length
    }
    expect([await countWrites(0.05), await countWrites(0.06), await countWrites(0.06)]).toEqual([0, 1, 0])
    await waitUntil(() => update.mock.calls.length).toBe(1)
  })

  testStoreContract(async () => {
    const store = memoryStore()
    return () => store
  })

  it('goes on after the clock is set back by an hour', async () => {
    const { report, getPercents } = await openClient(memoryStore())
    await report(50)
    vi.useFakeTimers({ now: Date.now() - 3_600_000, toFake: ['Date'], shouldAdvanceTime: true, advanceTimeDelta: 2 })
    onTestFinished(() => void vi.useRealTimers())
    await report(48)
    await report(48)
    expect(getPercents()).toEqual({ five_hour: 48 })
  })

  it.each([
    ['waits for a slow write while others get through', true, []],
    ['gives up on a slow write when nothing else happens', false, [expect.stringContaining('timed out after 3500 ms')]],
  ])('%s', async (_, isContended, expected) => {
    const store = memoryStore()
    let turn = Promise.resolve()
    const { account, client } = await openClient({
      ...store,
      update: (...call) => turn.then(() => store.update(...call)),
    })
    await account.replica.sync()
    const warned = captureWarnings()
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'setTimeout', 'Date'] })
    onTestFinished(() => void vi.useRealTimers())
    turn = new Promise((resolve) => setTimeout(resolve, 5000))
    client.recordReport({ readings: [createReading(5)] }, { startedAtMs: Date.now(), arrivedAtMs: Date.now() })
    for (let step = 0; step < 10; step++) {
      if (isContended) await store.update('work', (text) => text)
      await vi.advanceTimersByTimeAsync(500)
    }
    await account.replica.sync()
    expect({ warned, stored: await store.read('work') }).toEqual({
      warned: expected,
      stored: expect.stringContaining('five_hour'),
    })
  })

  it('keeps its record small over many overlapping responses', async () => {
    const store = memoryStore()
    const { client } = await openClient(store)
    const nowMs = Date.now()
    // Each overlaps the next 40.
    for (let count = 5000; count > 0; count--) {
      const startedAtMs = nowMs - 50 * count - 2000
      const report = {
        readings: [createReading(100 - Math.ceil(count / 50))],
        status: { outcome: 'allowed', claims: [] },
      }
      client.recordReport(report, { startedAtMs, arrivedAtMs: startedAtMs + 2000 }, { model: 'sonnet' })
    }
    await client.sync()
    expect((await store.read('work')).length).toBeLessThan(2000)
  })

  it.each(['before', 'after'])('store: a write that commits %s its timeout is applied once', async (when) => {
    const store = memoryStore()
    let finishSlowWrite = () => {}
    let isSlow = false
    const update = async (...parameters) => {
      if (!isSlow) return store.update(...parameters)
      isSlow = false
      if (when === 'before') await store.update(...parameters)
      await new Promise((resolve) => {
        finishSlowWrite = resolve
      })
      if (when === 'after') await store.update(...parameters)
    }
    const [slow, other] = [await openClient({ ...store, update }), await openClient(store)]
    await other.report(50)
    await slow.client.sync()
    captureWarnings()
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'], shouldAdvanceTime: true, advanceTimeDelta: 2 })
    onTestFinished(() => void vi.useRealTimers())
    isSlow = true
    const forgetting = slow.account.forget()
    await vi.advanceTimersByTimeAsync(3600)
    await forgetting
    slow.client.update((record) => ({ ...record, probedAt: (record.probedAt ?? 0) + 1 }))
    await other.report(95)
    await vi.advanceTimersByTimeAsync(1000)
    isSlow = true
    finishSlowWrite()
    slow.client.update((record) => ({ ...record, probedAt: record.probedAt + 1 }))
    await vi.advanceTimersByTimeAsync(15_000)
    finishSlowWrite()
    await vi.advanceTimersByTimeAsync(1000)
    const { account, getPercents } = await openClient(store)
    expect({ percents: getPercents(), count: account.replica.record.probedAt }).toEqual({
      percents: { five_hour: 95 },
      count: 2,
    })
  })

  it("a header's overage percentage keeps the known limit and currency, and the amount while it still fits", async () => {
    const { account, report } = await openClient(memoryStore())
    const spend = { percentUsed: 60, used: 1200, limit: 2000, currency: 'USD' }
    await report({ spend, refresh: { idleWindows: [] } })
    await report({ spend: { percentUsed: 60 } })
    expect(account.current().overage).toEqual(spend)
    await report({ spend: { percentUsed: 62 } })
    expect(account.current().overage).toEqual({ percentUsed: 62, limit: 2000, currency: 'USD' })
  })

  it('pace: the account tells it of an early reset', async () => {
    const { account, report } = await openClient(memoryStore())
    const dayMs = 86_400_000
    const reportWeek = (percent, agoMs) =>
      report({ readings: [createReading(percent, 3 * 86_400, 'seven_day')] }, agoMs, 0)
    await reportWeek(80, 2 * dayMs)
    await reportWeek(0, dayMs)
    await reportWeek(45, 0)
    expect(pace(account.current().rateLimits[0]).projectedPercent).toBeCloseTo(180, 0)
  })
})

describe('file', () => {
  testStoreContract(async () => {
    const directory = createTemporaryDirectory()
    return () => fileStore(directory)
  })

  it('takes any name, keeps each in a private file of its own, and lists them', async () => {
    const directory = join(createTemporaryDirectory(), 'state')
    const names = ['work', 'WORK', '../up', 'a/b', 'CON', '.', '日本', '-rf', 'x'.repeat(5000), 'nul\0']
    for (const name of names) await (await openClient(fileStore(directory), name)).report(1)
    expect(listStoredNames(directory)).toEqual(names.toSorted())
    expect(readdirSync(directory).map((file) => statSync(join(directory, file)).mode & 0o777)).toEqual(
      names.map(() => 0o600),
    )
    expect(readdirSync(join(directory, '..'))).toEqual(['state'])
  })

  it('removes a lock that has a time in the future, with one warning', async () => {
    const directory = createTemporaryDirectory()
    const { report } = await openClient(fileStore(directory))
    await report(5)
    const [lock, tomorrow] = [join(directory, `${readdirSync(directory)[0]}.lock`), new Date(Date.now() + 86_400_000)]
    mkdirSync(lock)
    utimesSync(lock, tomorrow, tomorrow)
    const warnings = captureWarnings()
    await report(6)
    expect((await openClient(fileStore(directory))).getPercents()).toEqual({ five_hour: 6 })
    await waitUntil(() => warnings).toEqual([expect.stringContaining('has a time in the future')])
  })

  it('opens a record in format 1, also with a BOM and CRLF', async () => {
    const directory = createTemporaryDirectory()
    cpSync(join(import.meta.dirname, 'stored/account-format-1'), directory, { recursive: true })
    const file = join(directory, readdirSync(directory)[0])
    writeFileSync(file, `\uFEFF${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`)
    vi.useFakeTimers({ now: 1_800_000_060_000, toFake: ['Date'] })
    onTestFinished(() => void vi.useRealTimers())
    const observedAt = '2027-01-15T08:00:00.000Z'
    expect((await openClient(fileStore(directory))).account.current()).toEqual({
      rateLimits: [{ kind: 'five_hour', percentUsed: 100, resetsAt: '2027-01-15T09:00:00.000Z', observedAt }],
      plan: { state: 'blocked', windows: ['five_hour'], resumesAt: '2027-01-15T09:00:00.000Z' },
      overage: { percentUsed: 100, used: 2000, limit: 2000, currency: 'USD' },
    })
  })

  it.each(['file', 'directory'])('shares again by itself after its %s is deleted while watched', async (what) => {
    const directory = join(createTemporaryDirectory(), 'state')
    const first = await openClient(fileStore(directory))
    await first.report(5)
    const warned = captureWarnings()
    await new Promise((resolve) => setTimeout(resolve, 100))
    rmSync(what === 'file' ? join(directory, readdirSync(directory)[0]) : directory, { recursive: true })
    await waitUntil(() => listStoredNames(directory)).toEqual(['work'])
    const second = await openClient(fileStore(directory))
    expect(second.getPercents()).toEqual({ five_hour: 5 })
    await second.report(6)
    await waitUntil(first.getPercents).toEqual({ five_hour: 6 })
    expect(warned).toEqual([expect.stringContaining('deleted')])
  })

  it('works alone while its directory cannot be made, and shares once it can', async () => {
    const directory = join(createTemporaryDirectory(), 'blocked')
    writeFileSync(directory, '')
    const warned = captureWarnings()
    const { report, getPercents } = await openClient(fileStore(directory))
    for (const percent of [1, 2, 3]) await report(percent)
    expect({ percents: getPercents(), warned }).toEqual({
      percents: { five_hour: 3 },
      warned: [expect.stringContaining('ENOTDIR')],
    })
    rmSync(directory)
    mkdirSync(directory)
    await waitUntil((await openClient(fileStore(directory))).getPercents).toEqual({ five_hour: 3 })
  })
})

it.each([
  [[], /needs a name/],
  [[' '], /needs a name/],
  [['work', { stor: 1 }], /no option "stor"/],
  [['work', { store: {} }], /no read\(\)/],
])('openAccount refuses %j', async (parameters, message) => {
  await expect(openAccount(...parameters)).rejects.toThrow(message)
})
