import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { toTwoDecimalPercent, toWholePercent } from './reading.js'
import { toSessionUsage } from './state.js'
import { Threshold } from './threshold.js'
import { UsageTracker } from './tracker.js'

const START = 1_800_000_000

function setUp() {
  let nowMs = START * 1000
  const timers = new Set<{ dueMs: number; delayMs: number; callback: () => void }>()
  const events = []
  const model = new UsageTracker(
    {
      now: () => nowMs,
      after(delayMs, callback) {
        const timer = { dueMs: nowMs + delayMs, delayMs, callback }
        timers.add(timer)
        return () => timers.delete(timer)
      },
    },
    { onChange: ({ state, cause, changed }) => events.push({ cause, changed, ...toSessionUsage(state) }) },
  )
  // Each request is taken to have begun long ago, so that no reset counts as late.
  const createTiming = () => ({ startedAtMs: 0, arrivedAtMs: nowMs })
  const tracker = {
    recordResponse: (readings, status, when = createTiming()) => model.recordResponse({ readings, status }, when),
    beginRefresh() {
      const deliver = model.beginRefresh()
      return (readings, isAvailable) =>
        deliver({ readings, allowance: { isAvailable }, refresh: { idleWindows: [] } }, createTiming())
    },
    beginTurn: () => model.beginTurn(),
    endTurn: () => model.endTurn(),
    stop: () => model.stop(),
  }
  /** The machine sleeps: the wall clock moves and no timer runs. */
  const sleep = (seconds) => {
    nowMs += seconds * 1000
  }
  const advance = (seconds) => {
    const endMs = nowMs + seconds * 1000
    for (let [timer] = timers; timer?.dueMs <= endMs; [timer] = timers) {
      timers.delete(timer)
      nowMs = Math.max(nowMs, timer.dueMs)
      timer.callback()
    }
    nowMs = endMs
  }
  return { tracker, timers, events, sleep, advance, current: () => toSessionUsage(model.getState()) }
}

const createReading = (kind, utilization, inSeconds) => ({ kind, utilization, resetsAt: START + inSeconds })
const toPercents = ({ rateLimits }) => Object.fromEntries(rateLimits.map((window) => [window.kind, window.percentUsed]))
const createRejection = (kind, inSeconds) => ({
  outcome: 'rejected',
  claims: [{ kind, resetsAtSeconds: START + inSeconds }],
})

describe('no-noise', () => {
  it('is exact for every fraction with four decimals', () => {
    const mismatches = Array.from({ length: 20_001 }, (_, n) => n).filter(
      (n) => toTwoDecimalPercent(n / 10_000) !== n / 100 || toWholePercent(n / 10_000) !== Math.floor(n / 100),
    )
    expect(mismatches).toEqual([])
  })

  it('rounds down', () => {
    expect([0.999, 0.99999, 0.12345].map(toTwoDecimalPercent)).toEqual([99.9, 99.99, 12.34])
  })
})

describe('expiry', () => {
  it('keeps one timer, for the earliest reset, and none when nothing can expire', () => {
    const { tracker, timers, advance } = setUp()
    expect(timers.size).toBe(0)
    tracker.recordResponse([createReading('seven_day', 0.1, 900), createReading('five_hour', 0.1, 300)])
    expect([...timers].map((timer) => timer.delayMs)).toEqual([300_000])
    advance(300)
    expect([...timers].map((timer) => timer.delayMs)).toEqual([600_000])
    advance(600)
    expect(timers.size).toBe(0)
  })

  it('never shows an expired window after the machine slept', () => {
    const { tracker, events, sleep, current } = setUp()
    tracker.recordResponse([createReading('five_hour', 0.98, 300)])
    sleep(301)
    expect(current().rateLimits).toEqual([])
    expect(events.map((event) => event.cause)).toEqual(['background', 'reset'])
  })

  it('reaches a reset beyond the longest delay a timer takes', () => {
    const { tracker, timers, events, advance } = setUp()
    tracker.recordResponse([createReading('seven_day', 0.5, 40 * 86_400)])
    expect([...timers][0].delayMs).toBe(2 ** 31 - 1)
    advance(40 * 86_400 - 1)
    expect(events).toHaveLength(1)
    advance(1)
    expect(events[1].cause).toBe('reset')
  })

  it('has no timer after stop(), and still follows the clock', () => {
    const { tracker, timers, sleep, current } = setUp()
    tracker.stop()
    tracker.recordResponse([createReading('five_hour', 0.5, 300)])
    expect(timers.size).toBe(0)
    sleep(300)
    expect(current().rateLimits).toEqual([])
  })
})

describe('blocks', () => {
  it('resumes when the last of several exhausted windows does', () => {
    const { tracker, advance, current } = setUp()
    tracker.recordResponse([], createRejection('seven_day', 900))
    tracker.recordResponse([], createRejection('five_hour', 300))
    tracker.recordResponse([], createRejection('seven_day_opus', 2000))
    const resumesAt = new Date((START + 900) * 1000).toISOString()
    expect(current().plan).toEqual({ state: 'blocked', windows: ['five_hour', 'seven_day'], resumesAt })
    advance(900)
    expect(current().plan).toMatchObject({ state: 'model-blocked', windows: ['seven_day_opus'] })
  })

  it('is not lifted by a refresh that stops at 100 where the header read 108', () => {
    const { tracker, current } = setUp()
    tracker.recordResponse([createReading('five_hour', 1.08, 300)], createRejection('five_hour', 300))
    tracker.beginRefresh()([createReading('five_hour', 1, 300)], true)
    expect(current().plan.state).toBe('blocked')
  })

  it('is not lifted by a refresh that began before the rejection', () => {
    const { tracker, current } = setUp()
    const deliver = tracker.beginRefresh()
    tracker.recordResponse([], createRejection('five_hour', 300))
    deliver([createReading('five_hour', 0.8, 300)], false)
    expect(current().plan.state).toBe('blocked')
  })

  it('reads a full window as overage when the account pays for it', () => {
    const { tracker, current } = setUp()
    tracker.beginRefresh()([createReading('five_hour', 1, 300)], true)
    expect(current().plan).toEqual({ state: 'overage' })
  })

  it('ignores a rejection whose reset passed while its request was under way', () => {
    const { tracker, current } = setUp()
    tracker.recordResponse([createReading('seven_day', 0.1, 900)], createRejection('five_hour', -1))
    expect(current().plan).toEqual({ state: 'ok' })
  })

  it('keeps a reading and its block for a minute when their reset had passed before the request', () => {
    const { tracker, advance, current } = setUp()
    const now = { startedAtMs: START * 1000, arrivedAtMs: START * 1000 }
    tracker.recordResponse([createReading('five_hour', 1, -120)], createRejection('five_hour', -120), now)
    advance(59)
    expect(current()).toMatchObject({
      rateLimits: [{ percentUsed: 100 }],
      plan: { resumesAt: new Date((START + 60) * 1000).toISOString() },
    })
    advance(1)
    expect(current()).toMatchObject({ rateLimits: [], plan: { state: 'ok' } })
  })
})

it('does not re-arm a threshold when a reset jitters past its time', () => {
  const threshold = new Threshold(90)
  const countCrossings = (now, ...resets) =>
    threshold.takeCrossings(
      resets.map((reset) => ({ ...createReading('five_hour', 0.98, reset), endsAtSeconds: START + reset })),
      START + now,
    ).length
  expect({
    first: countCrossings(0, 300),
    expired: countCrossings(300),
    jittered: countCrossings(301, 302),
    nextWindow: countCrossings(303, 18_300),
  }).toEqual({ first: 1, expired: 0, jittered: 0, nextWindow: 1 })
})

describe('against a reference model', () => {
  const KINDS = ['five_hour', 'seven_day', 'seven_day_opus']
  const readings = fc.uniqueArray(
    fc.record({ kind: fc.constantFrom(...KINDS), permille: fc.nat(1200), ahead: fc.integer({ min: -30, max: 400 }) }),
    { selector: (entry) => entry.kind },
  )
  const action = fc.oneof(
    fc.record({ type: fc.constantFrom('response', 'response', 'refresh arrives'), readings }),
    fc.record({ type: fc.constantFrom('refresh begins', 'turn begins', 'turn ends') }),
    fc.record({ type: fc.constant('wait'), seconds: fc.nat(200) }),
    fc.record({ type: fc.constant('clock jumps'), seconds: fc.integer({ min: -100, max: 400 }) }),
  )

  /** Integers and plain objects only: nothing here is shared with the model. */
  class Reference {
    now = START
    windows = {}
    shown = {}
    events = []
    isInTurn = false
    readSinceRefresh = new Set()

    differs(kind) {
      const [is, was] = [this.windows[kind], this.shown[kind]]
      return !is !== !was || (is && (is.percent !== was.percent || Math.abs(is.reset - was.reset) > 60))
    }
    toPercents() {
      return Object.fromEntries(Object.entries(this.windows).map(([kind, it]) => [kind, it.percent]))
    }
    show(cause) {
      if (!KINDS.some((kind) => this.differs(kind))) return
      this.shown = { ...this.windows }
      this.events.push([cause, this.toPercents()])
    }
    expire() {
      const over = KINDS.filter((kind) => this.windows[kind]?.reset <= this.now)
      if (over.some((kind) => this.differs(kind))) this.show('turn')
      for (const kind of over) delete this.windows[kind]
      if (over.length > 0) this.show('reset')
    }
    read(list, cause) {
      for (const { kind, permille, ahead } of list) {
        if (ahead <= 0 || (cause === 'refresh' && this.readSinceRefresh.has(kind))) continue
        if (cause !== 'refresh') this.readSinceRefresh.add(kind)
        this.windows[kind] = { percent: Math.floor(permille / 10), reset: this.now + ahead }
      }
      if (!this.isInTurn) this.show(cause)
    }
  }

  it('has the same windows and events over random readings and clock jumps', () => {
    const property = fc.property(fc.array(action, { maxLength: 60, size: 'max' }), (actions) => {
      const { tracker, timers, events, advance, sleep, current } = setUp()
      const reference = new Reference()
      let deliver = tracker.beginRefresh()
      for (const { type, readings: list, seconds } of actions) {
        const taken = list?.map((entry) =>
          createReading(entry.kind, entry.permille / 1000, reference.now - START + entry.ahead),
        )
        if (type === 'response') {
          tracker.recordResponse(taken)
          reference.read(list, 'background')
        } else if (type === 'refresh arrives' && deliver) {
          deliver(
            taken.filter((reading) => reading.utilization < 1),
            false,
          )
          reference.read(
            list.filter((entry) => entry.permille < 1000),
            'refresh',
          )
          deliver = undefined
        } else if (type.startsWith('refresh')) {
          deliver = tracker.beginRefresh()
          reference.readSinceRefresh.clear()
        } else if (type === 'turn begins') {
          tracker.beginTurn()
          reference.isInTurn = true
        } else if (type === 'turn ends') {
          tracker.endTurn()
          reference.isInTurn = false
          reference.show('turn')
        } else if (type === 'wait') {
          advance(seconds)
          for (let second = 0; second < seconds; second++) {
            reference.now++
            reference.expire()
          }
          // No read has happened yet, so this is the timer's work alone.
          expect(events).toHaveLength(reference.events.length)
        } else {
          sleep(seconds)
          reference.now += seconds
          reference.expire()
        }
        expect(toPercents(current())).toEqual(reference.toPercents())
        expect(timers.size).toBe(Math.min(Object.keys(reference.windows).length, 1))
      }
      expect(events.map((event) => [event.cause, toPercents(event)])).toEqual(reference.events)
    })
    fc.assert(property, { seed: 20270104, numRuns: 250 })
  })
})
