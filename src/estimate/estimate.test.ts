import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { Random } from '../../scripts/simulation/random.js'
import { getTotal, toCost } from './cost.js'
import { forecastAttribution, forecastLevel, forecastPoints, getUpperBound, isCalibrated } from './forecast.js'
import { truncate } from './gaussian.js'
import { advanceLedger, EMPTY_LEDGER, recordCost, setPlanType } from './ledger.js'

const REQUEST = toCost('sonnet', { cacheWrite: 10_000, output: 1000 })
const STEP_MS = 5000

/** A meter that floors its level. Each step is a reading, and then a request that uses `points`. */
function createMeter({ lagMs = 0, ledger = EMPTY_LEDGER } = {}) {
  const state = { ledger, level: 10.2, nowMs: 0 }
  const history = [{ atMs: Number.NEGATIVE_INFINITY, level: state.level }]
  function read(inFlight = []) {
    const { level } = history.findLast(({ atMs }) => atMs <= state.nowMs - lagMs)
    const window = { topic: 'window', kind: 'five_hour', utilization: Math.floor(level) / 100, resetsAt: 1e9 }
    state.ledger = advanceLedger(
      state.ledger,
      [{ ...window, from: state.nowMs, to: state.nowMs, observedAtMs: state.nowMs }],
      state.nowMs,
      inFlight,
    )
  }
  function addLevel(points: number) {
    state.level += points
    history.push({ atMs: state.nowMs, level: state.level })
  }
  function run(count: number, points: number, cost = REQUEST) {
    for (let index = 0; index < count; index++) {
      read()
      state.nowMs += STEP_MS / 2
      addLevel(points)
      state.ledger = recordCost(state.ledger, cost, state.nowMs, 'label')
      state.nowMs += STEP_MS / 2
    }
  }
  const getPoints = (cost = REQUEST) => forecastPoints(state.ledger, state.ledger.meters[0], [cost])
  return { state, read, run, addLevel, getPoints, getLevel: () => forecastLevel(state.ledger, state.ledger.meters[0]) }
}

it('truncate gives the moments of a half-normal variable', () => {
  const { mean, variance, probability } = truncate({ mean: 0, variance: 1 }, 0, Number.POSITIVE_INFINITY)
  expect([mean, variance, probability]).toEqual(
    [Math.sqrt(2 / Math.PI), 1 - 2 / Math.PI, 0.5].map((value) => expect.closeTo(value, 2)),
  )
})

describe('calibration', () => {
  it.each([0.03, 0.3, 3])('learns %d points per request from its prior', (points) => {
    const meter = createMeter()
    meter.run(Math.ceil(20 / points), points)
    expect(meter.getPoints().mean / points).toBeCloseTo(1, 0.5)
    expect(isCalibrated(meter.state.ledger, meter.state.ledger.meters[0])).toBe(true)
  })

  it('a reading that includes a large request before it is settled is no change of rate', () => {
    const meter = createMeter()
    meter.run(60, 0.3)
    const large = toCost('sonnet', { cacheWrite: 100_000, output: 10_000 })
    meter.addLevel(3)
    meter.read([toCost('sonnet', { cacheWrite: 100_000, output: 1000 })])
    meter.state.ledger = recordCost(meter.state.ledger, large, meter.state.nowMs + 100, 'label')
    expect(meter.getPoints().mean).toBeCloseTo(0.3, 1)
    expect(getUpperBound(meter.getLevel()) - meter.state.level).toBeLessThan(5)
  })

  it('on a new account, a reading that includes a burst of unsettled requests does not count them twice', () => {
    const meter = createMeter()
    const burst = Array(7).fill(toCost('sonnet', { cacheWrite: 26_000 }))
    meter.run(1, 1.4, burst[0])
    meter.addLevel(7 * 1.4)
    meter.read(burst)
    for (const cost of burst)
      meter.state.ledger = recordCost(meter.state.ledger, cost, meter.state.nowMs + 100, 'label')
    expect(getUpperBound(meter.getLevel()) - meter.state.level).toBeLessThan(20)
  })

  it.each([5, 1 / 5])('follows a rate that changes by a factor of %d within a few points', (factor) => {
    const meter = createMeter()
    meter.run(60, 0.3)
    meter.run(Math.ceil(8 / (0.3 * factor)), 0.3 * factor)
    expect(meter.getPoints().mean / (0.3 * factor)).toBeCloseTo(1, 0.2)
  })

  it('takes a single jump for use elsewhere', () => {
    const meter = createMeter()
    meter.run(60, 0.3)
    meter.addLevel(15)
    meter.run(10, 0.3)
    expect(meter.getPoints().mean).toBeCloseTo(0.3, 1)
    expect(forecastAttribution(meter.state.ledger, meter.state.ledger.meters[0])).toEqual({
      labels: { label: expect.closeTo(21, -0.3) },
      otherPoints: expect.closeTo(25, -0.3),
    })
  })

  it('counts the costs that late readings have not shown yet', () => {
    const meter = createMeter({ lagMs: 30_000 })
    meter.run(30, 1)
    expect(meter.state.ledger.meters[0].percent).toBeLessThan(meter.state.level - 6)
    expect(meter.getLevel().mean).toBeCloseTo(meter.state.level, -0.5)
  })

  it('learns a rate per model, and is less sure of a model that has no published weight', () => {
    const [meter, opus, local] = [
      createMeter(),
      toCost('opus', { cacheWrite: 10_000 }),
      toCost('other', { cacheWrite: 10_000 }),
    ]
    meter.run(60, 0.3)
    expect(meter.getPoints(local).variance).toBeGreaterThan(4 * meter.getPoints(opus).variance)
    for (let round = 0; round < 4; round++) {
      meter.run(10, 0.6, opus)
      meter.run(20, 0.3)
    }
    expect([meter.getPoints(opus).mean, meter.getPoints().mean]).toEqual([
      expect.closeTo(0.6, 0.7),
      expect.closeTo(0.3, 1),
    ])
  })

  it("starts from the plan's type", () => {
    const [max, pro] = ['max', 'pro'].map((planType) => {
      const meter = createMeter({ ledger: setPlanType(EMPTY_LEDGER, planType) })
      meter.read()
      return meter.getPoints().mean
    })
    expect(pro / max).toBeGreaterThan(5)
  })
})

it('the upper bound covers the real level in at least 98% of steps, at any rate and mix', () => {
  const counts = { all: 0, covered: 0 }
  const property = fc.property(fc.integer({ min: 1, max: 25 }), fc.nat(), (rate, seed) => {
    const [meter, random] = [createMeter(), new Random(seed)]
    while (meter.state.level < 30) {
      const cost = toCost(random.next() < 0.2 ? 'opus' : 'sonnet', {
        cacheWrite: 20_000 * random.nextFactor(1),
        output: 2000 * random.nextFactor(1),
      })
      meter.run(1, rate * getTotal(cost) * random.nextFactor(0.3), cost)
      counts.all++
      counts.covered += Number(getUpperBound(meter.getLevel()) >= meter.state.level)
    }
  })
  fc.assert(property, { seed: 22, numRuns: 30 })
  expect(counts.covered / counts.all).toBeGreaterThan(0.98)
})

it('any sequence of costs and jumps leaves a small, finite ledger whose level is at least the reading', () => {
  const step = fc.record({
    model: fc.constantFrom(...'abcdefg', 'opus', 'haiku'),
    input: fc.integer({ min: -1000, max: 2e6 }),
    points: fc.constantFrom(0, 0, 0.1, 1, 7, -1, -30),
  })
  const property = fc.property(fc.array(step, { minLength: 20, maxLength: 80 }), (steps) => {
    const meter = createMeter()
    for (const { model, input, points } of steps)
      meter.run(1, Math.max(points, -meter.state.level), toCost(model, { input }))
    const text = JSON.stringify(meter.state.ledger)
    expect({ hasNaN: text.includes('null'), isSmall: text.length < 20_000 }).toEqual({ hasNaN: false, isSmall: true })
    expect(getUpperBound(meter.getLevel())).toBeGreaterThanOrEqual(meter.state.ledger.meters[0].percent)
  })
  fc.assert(property, { seed: 22, numRuns: 60 })
})
