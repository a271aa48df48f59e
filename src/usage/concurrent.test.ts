import fc from 'fast-check'
import { expect, it } from 'vitest'
import { computeAccountSnapshot, mergeObservations } from './concurrent.js'
import { toAccountObservations } from './scope.js'

const NOW = 1_800_000_000
const RUNS = { seed: 20270106, numRuns: 1000 }

function createObservations({ began, took, percent, isRefused }) {
  const reading = { kind: 'five_hour', utilization: percent / 100, resetsAt: NOW + 9000 }
  const [from, to] = [NOW * 1000 + began, NOW * 1000 + began + took]
  const status = {
    outcome: isRefused ? 'rejected' : 'allowed',
    claims: [{ kind: 'five_hour', resetsAtSeconds: NOW + 9000 }],
  }
  return toAccountObservations({ readings: [reading], status }, { startedAtMs: from, arrivedAtMs: to }, [], {})
}
const computeSnapshot = (responses) =>
  computeAccountSnapshot(responses.map(createObservations).reduce(mergeObservations, []), (NOW + 1) * 1000)

const response = fc.record({ began: fc.nat(60), took: fc.nat(30), percent: fc.nat(110), isRefused: fc.boolean() })
const responses = fc.array(response, { minLength: 1, maxLength: 12 })
/** Some twice, in any order. */
const createDeliveries = (list) =>
  fc
    .subarray(list)
    .chain((again) => fc.shuffledSubarray([...list, ...again], { minLength: list.length + again.length }))
const summarize = ({ windows, restrictions }) => [windows, [...new Set(restrictions.map(({ state }) => state))]]

it('gives the same usage in any order of delivery, with duplicates, and merged in parts', () => {
  const cases = responses.chain((list) => fc.tuple(fc.constant(list), createDeliveries(list), fc.nat(12)))
  const property = fc.property(cases, ([list, delivered, cut]) => {
    const parts = [delivered.slice(0, cut), delivered.slice(cut)].map((part) =>
      part.map(createObservations).reduce(mergeObservations, []),
    )
    expect(summarize(computeAccountSnapshot(mergeObservations(...parts), (NOW + 1) * 1000))).toEqual(
      summarize(computeSnapshot(list)),
    )
  })
  fc.assert(property, RUNS)
})

it('shows what a request that began after all the others said, lower or not', () => {
  const property = fc.property(responses, response, fc.nat(12), (list, last, index) => {
    const { windows, restrictions } = computeSnapshot(list.toSpliced(index, 0, { ...last, began: 100 }))
    expect({
      utilization: windows[0].utilization,
      isBlocked: restrictions.some(({ state }) => state === 'blocked'),
    }).toEqual({ utilization: last.percent / 100, isBlocked: last.isRefused })
  })
  fc.assert(property, RUNS)
})

it('never lets a response that began earlier lower a reading or lift a block, however late it ends', () => {
  const property = fc.property(response, response, fc.nat(500), (older, newer, took) => {
    const { windows, restrictions } = computeSnapshot([
      { ...newer, began: 100 },
      { ...older, took },
    ])
    expect(windows[0].utilization).toBeGreaterThanOrEqual(newer.percent / 100)
    if (newer.isRefused) expect(restrictions.map(({ state }) => state)).toContain('blocked')
  })
  fc.assert(property, RUNS)
})
