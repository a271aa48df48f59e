// Behaviour that no real release can be made to show. The SDK is faked here; conformance/ uses the real one.
import { PassThrough } from 'node:stream'
import fc from 'fast-check'
import { afterEach, beforeEach, describe, expect, it, type MockInstance, vi } from 'vitest'
import { wrapQuery } from './entry-points.js'
import { PRELOAD } from './preload/observer.js'
import { CLI_EVENTS } from './sources/cli-events.js'
import { HEADER_LINE_TYPE } from './sources/header-line.js'

const NOW = 1_800_000_000
const GET_USAGE = 'usage_EXPERIMENTAL_MAY_CHANGE_DO_NOT_RELY_ON_THIS_API_YET'
const flushEvents = () => new Promise((resolve) => setImmediate(resolve))

const init = { type: 'system', subtype: 'init', session_id: 's1', model: 'm' }
const result = { type: 'result', session_id: 's1', total_cost_usd: 0 }
const createAssistantMessage = (id, agent = null) => ({
  type: 'assistant',
  parent_tool_use_id: agent,
  message: { id, model: 'm' },
})
const createEvent = (utilization, extra = {}) => ({
  type: 'rate_limit_event',
  rate_limit_info: {
    status: 'allowed',
    unifiedWindows: { five_hour: { utilization, resetsAt: NOW + 9000 } },
    ...extra,
  },
})
const createUsageResponse = (utilization, extra = {}) => ({
  rate_limits_available: true,
  rate_limits: {
    five_hour: { utilization, resets_at: new Date((NOW + 9000) * 1000).toISOString() },
    seven_day_opus: null,
    ...extra,
  },
})

function startQuery({ options, getUsage, members, observer = CLI_EVENTS } = {}) {
  const stream = new PassThrough({ objectMode: true })
  const messages = (async function* () {
    for await (const { message } of stream) yield message
  })()
  const stock = Object.assign(messages, getUsage && { [GET_USAGE]: getUsage }, members)
  const q = wrapQuery(() => stock, observer)({ options })
  const send = async (...list) => {
    for (const message of list) stream.write({ message })
    await flushEvents()
  }
  const drain = async () => {
    stream.end()
    const all = []
    for await (const message of q) all.push(message)
    return all
  }
  return { q, send, drain }
}

const filterSnapshots = (messages) => messages.filter((message) => message?.type === 'rate_limits_snapshot')
let warnings: MockInstance

beforeEach(() => {
  vi.useFakeTimers({ now: NOW * 1000, toFake: ['Date'] })
  warnings = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
})
afterEach(() => {
  vi.useRealTimers()
  vi.restoreAllMocks()
})
const advanceClock = (seconds) => vi.setSystemTime(Date.now() + seconds * 1000)

describe('an SDK that has the feature itself', () => {
  const createOwnSnapshot = (n) => ({ type: 'rate_limits_snapshot', rate_limits: {}, uuid: `own-${n}` })

  it('keeps its buckets and utilization', async () => {
    const { send, drain } = startQuery()
    const buckets = { seven_day: { utilization: 0.5, resetsAt: NOW + 99, extra: true } }
    await send(init, createEvent(0.07, { buckets, rateLimitType: 'five_hour', utilization: 0.0712 }))
    expect((await drain())[1].rate_limit_info).toMatchObject({
      utilization: 0.0712,
      buckets: expect.toSatisfy((value) => value === buckets),
    })
  })

  it('gets no added snapshot when its own comes first', async () => {
    const { send, drain } = startQuery()
    await send(init, createOwnSnapshot(1), createAssistantMessage('a'), createEvent(0.07), result)
    expect(filterSnapshots(await drain())).toEqual([createOwnSnapshot(1)])
  })

  it('has one snapshot per response when its own comes last', async () => {
    const { send, drain } = startQuery()
    await send(
      init,
      createAssistantMessage('a'),
      createEvent(0.07),
      createOwnSnapshot(1),
      createAssistantMessage('b'),
      createEvent(0.08),
      createOwnSnapshot(2),
      result,
    )
    expect(filterSnapshots(await drain())).toEqual([
      expect.objectContaining({ session_id: 's1' }),
      createOwnSnapshot(2),
    ])
  })

  it('keeps its sessionUsage', () => {
    expect(startQuery({ members: { sessionUsage: 'own' } }).q.sessionUsage).toBe('own')
  })
})

describe('fail-open', () => {
  it('returns a query of an unknown kind unchanged', () => {
    const strange = Object.freeze({ hello: 1 })
    expect(wrapQuery(() => strange, CLI_EVENTS)({})).toBe(strange)
    expect(warnings).toHaveBeenCalledOnce()
  })

  it('passes on a message that makes our code throw, and warns once', async () => {
    const { send, drain } = startQuery()
    const throwing = Object.defineProperty({ type: 'rate_limit_event' }, 'rate_limit_info', {
      get() {
        throw new Error('boom')
      },
    })
    await send(init, throwing, throwing, result)
    const messages = await drain()
    expect(messages.map((message) => message.type)).toEqual([
      'system',
      'rate_limit_event',
      'rate_limit_event',
      'result',
    ])
    expect(warnings).toHaveBeenCalledOnce()
  })

  it('keeps the conversation and shows no impossible value, whatever the sources send', async () => {
    const arbitraryValue = fc.oneof(
      fc.jsonValue({ maxDepth: 1 }),
      fc.constantFrom(
        '0.5',
        '',
        ' ',
        '-1',
        '1e999',
        '0x10',
        'rejected',
        'allowed',
        'five_hour',
        '__proto__',
        0.5,
        1e300,
      ),
      fc.constantFrom(NOW + 50, `${NOW + 50}`, new Date((NOW + 50) * 1000).toISOString()),
    )
    const createObjectArbitrary = (keys, value = arbitraryValue) =>
      fc.oneof(arbitraryValue, fc.dictionary(fc.constantFrom(...keys), value, { minKeys: 2 }))
    const window = createObjectArbitrary(['utilization', 'resetsAt', 'resets_at', 'status', 'display_name'])
    // Arbitrary values alone would rarely make a window, and so leave the usage unchecked.
    const nearlyWhole = fc.record({
      utilization: fc.oneof(arbitraryValue, fc.double()),
      resetsAt: fc.constant(NOW + 50),
      resets_at: fc.constant(new Date((NOW + 50) * 1000).toISOString()),
    })
    const windows = fc.oneof(
      fc.record({ five_hour: nearlyWhole, seven_day: nearlyWhole, seven_day_opus: nearlyWhole }),
      createObjectArbitrary(
        ['five_hour', 'seven_day', 'seven_day_opus', '__proto__', 'constructor', 'limits', 'model_scoped'],
        fc.oneof(window, fc.array(window)),
      ),
    )
    const headers = createObjectArbitrary([
      '5h-utilization',
      '5h-reset',
      '5h-status',
      '7d_-utilization',
      '7d_-reset',
      'status',
      'reset',
      'representative-claim',
    ])
    const info = fc.record({
      status: arbitraryValue,
      rateLimitType: arbitraryValue,
      resetsAt: arbitraryValue,
      utilization: arbitraryValue,
      unifiedWindows: windows,
    })
    const message = fc.oneof(
      arbitraryValue,
      fc.constantFrom(init, result),
      fc.record({ type: fc.constant(HEADER_LINE_TYPE), headers }),
      fc.record({
        type: fc.constant('rate_limit_event'),
        rate_limit_info: fc.oneof(arbitraryValue, info),
        isStock: fc.constant(true),
      }),
      fc.record({
        type: fc.constant('assistant'),
        message: createObjectArbitrary(
          ['id', 'usage'],
          createObjectArbitrary(['input_tokens', 'cache_read_input_tokens']),
        ),
      }),
      fc.record({
        type: fc.constant('result'),
        total_cost_usd: arbitraryValue,
        modelUsage: createObjectArbitrary(['m', 'x'], createObjectArbitrary(['contextWindow', 'x'])),
      }),
    )
    let windowsSeen = 0
    const property = fc.asyncProperty(
      fc.array(message, { maxLength: 30, size: 'max' }),
      windows,
      async (sent, refreshed) => {
        const { q, send, drain } = startQuery({
          getUsage: async () => ({ rate_limits: refreshed }),
          observer: { ...PRELOAD, launch: CLI_EVENTS.launch },
        })
        await send(...sent)
        await q.sessionUsage.refresh()
        const isAdded = (message) =>
          message?.type === 'rate_limits_snapshot' || (message?.type === 'rate_limit_event' && !message.isStock)
        const passed = (await drain()).filter((message) => !isAdded(message))
        const expected = sent.filter((message) => message?.type !== HEADER_LINE_TYPE)
        expect(passed.map((message) => (message?.isStock ? 'event' : message))).toEqual(
          expected.map((message) => (message?.isStock ? 'event' : message)),
        )
        for (const { kind, percentUsed, resetsAt } of q.sessionUsage.current().rateLimits) {
          windowsSeen++
          expect(kind).toMatch(/^(five_hour|seven_day(_opus|_\w+)?)$/)
          expect(Number.isSafeInteger(percentUsed) && percentUsed >= 0).toBe(true)
          expect(Date.parse(resetsAt)).toBeGreaterThan(0)
        }
      },
    )
    await fc.assert(property, { seed: 20270104, numRuns: 250 })
    expect(windowsSeen).toBeGreaterThan(50)
    expect(warnings).not.toHaveBeenCalled()
  })
})

describe('listeners', () => {
  it('stay current while nobody calls next(), and stop when unsubscribed', async () => {
    const { q, send } = startQuery()
    const seen = []
    const unsubscribe = q.sessionUsage.onChange((change) => seen.push(change.rateLimits[0].percentUsed))
    await send(init, createEvent(0.07), result)
    unsubscribe()
    await send(init, createEvent(0.08), result)
    expect(seen).toEqual([7])
    expect(q.sessionUsage.current().rateLimits[0].percentUsed).toBe(8)
  })

  it('are reported when they throw, and cannot change what others see', async () => {
    const { q, send } = startQuery()
    const seen = []
    q.sessionUsage.onChange((change) => {
      change.rateLimits.length = 0
      throw new Error('oops')
    })
    q.sessionUsage.onChange((change) => seen.push(change.rateLimits.length))
    await send(init, createEvent(0.07), result)
    expect(seen).toEqual([1])
    expect(warnings.mock.calls).toEqual([
      [expect.stringContaining('listener'), expect.objectContaining({ detail: expect.stringContaining('oops') })],
    ])
  })

  it('are notified of a window that is already above the threshold', async () => {
    const { q, send } = startQuery()
    await send(init, createEvent(0.95))
    const crossing = await new Promise((resolve) => q.sessionUsage.onThreshold(90, resolve))
    expect(crossing).toMatchObject({ kind: 'five_hour', percentUsed: 95, threshold: 90 })
  })

  it('that subscribe, unsubscribe and subscribe again, as in React strict mode, get the alert', async () => {
    const { q, send } = startQuery()
    await send(init, createEvent(0.95))
    const listener = vi.fn()
    q.sessionUsage.onThreshold(90, listener)()
    q.sessionUsage.onThreshold(90, listener)
    await flushEvents()
    expect(listener).toHaveBeenCalledOnce()
  })

  it('that subscribe again on an alert do not loop', async () => {
    const { q, send } = startQuery()
    let alerts = 0
    const subscribe = () => {
      const unsubscribe = q.sessionUsage.onThreshold(90, () => {
        unsubscribe()
        if (++alerts < 100) subscribe()
      })
    }
    subscribe()
    await send(init, createEvent(0.93))
    expect(alerts).toBe(1)
  })

  it('are notified of a reset within a minute of waking from a sleep', async () => {
    vi.useFakeTimers({ now: NOW * 1000, toFake: ['Date', 'setTimeout', 'clearTimeout'] })
    const { q, send } = startQuery()
    const causes = []
    q.sessionUsage.onChange(({ cause }) => causes.push(cause))
    await send(init, createEvent(0.5), result)
    advanceClock(10_000)
    await vi.advanceTimersByTimeAsync(60_000)
    expect(causes).toEqual(['turn', 'reset'])
  })

  it('are notified of a compaction between turns', async () => {
    const { q, send } = startQuery()
    await send(init, { type: 'assistant', message: { id: 'a', model: 'm', usage: { input_tokens: 9 } } }, result)
    const change = new Promise((resolve) => q.sessionUsage.onChange(resolve))
    await send({ type: 'system', subtype: 'compact_boundary' })
    expect(await change).toMatchObject({ changed: ['context'], previous: { context: { tokens: 9 } } })
  })

  it("see the window of the responding model, and a cost that a crash's result does not erase", async () => {
    const { q, send } = startQuery()
    const modelUsage = { m: { contextWindow: 1000 }, fallback: { contextWindow: 200 } }
    const answered = { type: 'assistant', message: { id: 'a', model: 'fallback', usage: { input_tokens: 100 } } }
    await send(init, answered, { ...result, total_cost_usd: 2, modelUsage }, init, { ...result, is_error: true })
    expect(q.sessionUsage.current()).toMatchObject({ context: { window: 200, percent: 50 }, cost: { usd: 2 } })
  })

  it('are not called for a new observedAt alone', async () => {
    const { q, send } = startQuery()
    const listener = vi.fn()
    q.sessionUsage.onChange(listener)
    await send(init, createEvent(0.07), result)
    advanceClock(5)
    await send(init, createEvent(0.07), result)
    expect(listener).toHaveBeenCalledOnce()
    expect(q.sessionUsage.current().rateLimits[0].observedAt).toBe(new Date().toISOString())
  })

  it('are rejected with a reason when they are invalid', () => {
    const { sessionUsage } = startQuery().q
    expect(() => sessionUsage.onThreshold('90', () => {})).toThrow(/percentage/)
    expect(() => sessionUsage.onThreshold(0.8, () => {})).toThrow(/write 80/)
    expect(() => sessionUsage.onChange()).toThrow(/function/)
  })
})

describe('refresh', () => {
  it('shares a call in flight', async () => {
    const getUsage = vi.fn(async () => createUsageResponse(5))
    const { sessionUsage } = startQuery({ getUsage }).q
    expect(await Promise.all([sessionUsage.refresh(), sessionUsage.refresh()])).toEqual([
      { refreshed: true },
      { refreshed: true },
    ])
    expect(getUsage.mock.calls).toEqual([[{ skipBehaviors: true }]])
  })

  it('doubles its backoff up to an hour, and starts over after a success', async () => {
    const getUsage = vi.fn().mockRejectedValue(new Error('no'))
    const { sessionUsage } = startQuery({ getUsage }).q
    const failOnce = async () => {
      const seconds = (Date.parse((await sessionUsage.refresh()).retryAt) - Date.now()) / 1000
      advanceClock(seconds - 1)
      expect(await sessionUsage.refresh()).toMatchObject({ reason: 'backing-off' })
      advanceClock(1)
      return seconds
    }
    const waits = []
    while (waits.length < 8) waits.push(await failOnce())
    expect(waits).toEqual([60, 120, 240, 480, 960, 1920, 3600, 3600])
    getUsage.mockResolvedValueOnce(createUsageResponse(5))
    expect(await sessionUsage.refresh()).toEqual({ refreshed: true })
    expect(await failOnce()).toBe(60)
  })

  it('stops refreshing once the account cannot use the endpoint', async () => {
    const getUsage = vi.fn(async () => ({ rate_limits_available: false }))
    const { sessionUsage } = startQuery({ getUsage }).q
    await sessionUsage.refresh()
    advanceClock(86_400)
    expect(await sessionUsage.refresh()).toEqual({ refreshed: false, reason: 'unavailable' })
    expect(getUsage).toHaveBeenCalledOnce()
  })

  it("detects the CLI's cached response, also after a response, which ends the pause", async () => {
    const stamped = createUsageResponse(5, {
      five_hour: { utilization: 5, resets_at: '2027-02-01T00:00:00.282668+00:00' },
    })
    const { q, send } = startQuery({ getUsage: async () => stamped })
    expect(await q.sessionUsage.refresh()).toEqual({ refreshed: true })
    expect(await q.sessionUsage.refresh()).toMatchObject({ refreshed: false, reason: 'cached' })
    await send(init, createAssistantMessage('a'))
    expect(await q.sessionUsage.refresh()).toMatchObject({ refreshed: false, reason: 'cached' })
  })

  it('detects a cached response also when five_hour is idle', async () => {
    const seven_day = { utilization: 5, resets_at: '2027-02-01T00:00:00.282668+00:00' }
    const { sessionUsage } = startQuery({
      getUsage: async () => createUsageResponse(0, { five_hour: { utilization: 0, resets_at: null }, seven_day }),
    }).q
    await sessionUsage.refresh()
    expect(await sessionUsage.refresh()).toMatchObject({ reason: 'cached' })
  })

  it('treats an aborted request as a failure, not as the end of the query', async () => {
    const getUsage = vi
      .fn(async () => createUsageResponse(5))
      .mockRejectedValueOnce(new Error('The request was aborted.'))
    const { sessionUsage } = startQuery({ getUsage }).q
    expect(await sessionUsage.refresh()).toMatchObject({ reason: 'failed' })
    advanceClock(60)
    expect(await sessionUsage.refresh()).toEqual({ refreshed: true })
  })

  it('does not hold up the end for a response that never comes', async () => {
    const { q, drain } = startQuery({ getUsage: () => new Promise(() => {}) })
    const refreshing = q.sessionUsage.refresh()
    await drain()
    expect(await refreshing).toEqual({ refreshed: false, reason: 'closed' })
  })

  it('runs for modelWindows at most every five minutes, and never while idle', async () => {
    const getUsage = vi.fn(async () => createUsageResponse(5))
    const { send } = startQuery({ getUsage, options: { rateLimits: { modelWindows: true } } })
    const countCallsAfter = async (seconds, ...messages) => {
      advanceClock(seconds)
      await send(...messages)
      return getUsage.mock.calls.length
    }
    expect(await countCallsAfter(0)).toBe(0)
    expect(await countCallsAfter(0, init, result)).toBe(1)
    expect(await countCallsAfter(299, init)).toBe(1)
    expect(await countCallsAfter(1, { type: 'user' }, result)).toBe(2)
    expect(await countCallsAfter(3000, { type: 'user' })).toBe(2)
    expect(await countCallsAfter(0, init)).toBe(3)
  })
})

describe('snapshots without the preload', () => {
  it('count one response once, also when its messages go on after the event', async () => {
    const { send, drain } = startQuery()
    await send(
      init,
      createAssistantMessage('a'),
      createEvent(0.07),
      { type: 'user' },
      createAssistantMessage('a'),
      createAssistantMessage('b', 'x'),
      createAssistantMessage('b', 'x'),
      result,
    )
    expect(filterSnapshots(await drain())).toHaveLength(2)
  })

  it('come for a turn that is cut short', async () => {
    const { send, drain } = startQuery()
    await send(init, createAssistantMessage('a'), createEvent(0.07), createAssistantMessage('b'))
    expect(filterSnapshots(await drain())).toHaveLength(2)
  })
})

it.each([
  [' OFF ', false, 0],
  ['of', true, 1],
])('reads AGENT_SDK_RATE_LIMITS=%j', async (value, isOn, warningCount) => {
  const { q, send } = startQuery({ options: { env: { AGENT_SDK_RATE_LIMITS: value } } })
  await send(init, createEvent(0.07))
  q.sessionUsage.onChange(() => {})()
  expect(q.sessionUsage.current().rateLimits).toHaveLength(Number(isOn))
  expect(warnings).toHaveBeenCalledTimes(warningCount)
})
