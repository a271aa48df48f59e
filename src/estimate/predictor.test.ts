import fc from 'fast-check'
import { expect, it } from 'vitest'
import { getTotal, toCost } from './cost.js'
import { MARGIN_DEVIATIONS } from './model.js'
import { addToHistory, CostPredictor, extendPrediction, PRIOR_HISTORY } from './predictor.js'

const MINUTE = 60_000
const FIRST = { model: 'sonnet', conversation: 'a', promptTokens: 100_000, cacheLifetimeMs: 5 * MINUTE }
const TOKENS = { input: 0, cacheRead: 0, cacheWrite: 100_000, output: 700 }

function createWarmPredictor() {
  const predictor = new CostPredictor()
  predictor.record(FIRST, predictor.predict(FIRST, PRIOR_HISTORY, 0), TOKENS, 0)
  return predictor
}

it.each([
  ['its next request', { promptTokens: 101_000 }, MINUTE, { cacheRead: 100_000, cacheWrite: 1000 }],
  [
    'one without a size',
    { conversation: undefined, promptTokens: undefined, addedTokens: 300 },
    MINUTE,
    { cacheRead: 100_000, cacheWrite: 1000 },
  ],
  ['another prompt of that size', { conversation: 'b' }, MINUTE, { cacheRead: 0, cacheWrite: 100_000 }],
  ['another model', { model: 'opus' }, MINUTE, { cacheRead: 0, cacheWrite: 100_000 }],
  ["one after the cache's lifetime", {}, 6 * MINUTE, { cacheRead: 0, cacheWrite: 100_000 }],
  ['a rewritten prompt', { promptTokens: 60_000 }, MINUTE, { cacheRead: 0, cacheWrite: 60_000 }],
])('prediction: after a request of a conversation, %s', (_name, changes, nowMs, prompt) => {
  expect(createWarmPredictor().predict({ ...FIRST, ...changes }, PRIOR_HISTORY, nowMs).prompt).toEqual(prompt)
})

it('prediction: no history lowers a cold prompt below its cache writes', () => {
  const count = fc.nat(200_000)
  const property = fc.property(
    fc.array(fc.record({ input: count, cacheRead: count, cacheWrite: count, output: count })),
    (responses) => {
      const predictor = new CostPredictor()
      const history = responses.reduce(
        (known, tokens) => addToHistory(known, predictor.predict(FIRST, known, 0), tokens),
        PRIOR_HISTORY,
      )
      const { cost } = predictor.predict({ ...FIRST, conversation: 'b' }, history, 0)
      expect(cost.input).toBeGreaterThanOrEqual(toCost('sonnet', { cacheWrite: 100_000 }).input)
      expect(cost.inputDeviation + cost.outputDeviation).toBeGreaterThanOrEqual(0)
    },
  )
  fc.assert(property, { seed: 22 })
})

it('a response that has streamed for a minute is predicted to be long', () => {
  const { cost } = new CostPredictor().predict({ model: 'sonnet', promptTokens: 0 }, PRIOR_HISTORY, 0)
  const late = extendPrediction({ ...cost, outputDeviation: 0 }, 10 * MINUTE)
  expect(late.output + MARGIN_DEVIATIONS * late.outputDeviation).toBeCloseTo(
    toCost('sonnet', { output: 128_500 }).output,
    6,
  )
  expect(getTotal(extendPrediction(cost, MINUTE))).toBeCloseTo(getTotal(toCost('sonnet', { output: 6500 })), 6)
})
