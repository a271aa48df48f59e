// Meters that differ from what the estimate assumes. Each has a mean of 3.6 points per list dollar unless it says otherwise.
import { CLASS_WEIGHTS, sum, type TokenCounts } from '../../src/estimate/cost.js'
import { Random } from './random.js'
import { createListPriceMeter, type MeterModel } from './simulation.js'
import { generateSession, USD_PER_TOKEN, weighTokens } from './workload.js'

const POINTS_PER_USD = 3.6

/** Scales `weights` so that the generated workload uses `POINTS_PER_USD`. */
export function createWeightedMeter(weights: TokenCounts): MeterModel {
  const random = new Random(0)
  const sample = Array.from({ length: 1000 }, () => generateSession(random)).flat()
  const rate =
    (POINTS_PER_USD * sum(sample.map(({ usd }) => usd))) / sum(sample.map(({ tokens }) => weighTokens(tokens, weights)))
  return { getPoints: ({ tokens }) => rate * weighTokens(tokens, weights) }
}

const { input, cacheRead, cacheWrite, output } = USD_PER_TOKEN
const listPrice = createListPriceMeter(POINTS_PER_USD)

/** `percent` is where the window starts. */
export const METERS: Record<string, { meter: MeterModel; percent: number }> = {
  'published weights, nearest point, 40% noise': {
    meter: { ...createWeightedMeter(CLASS_WEIGHTS), noise: 0.4, round: Math.round },
    percent: 50,
  },
  'output counts three times, input half': {
    meter: createWeightedMeter({
      input: input / 2,
      cacheRead: cacheRead / 2,
      cacheWrite: cacheWrite / 2,
      output: output * 3,
    }),
    percent: 50,
  },
  'the rate doubles at 65%': {
    meter: { getPoints: ({ usd }, percent) => usd * POINTS_PER_USD * (percent >= 65 ? 2 : 1) },
    percent: 50,
  },
  'readings are 10 s late': { meter: { ...listPrice, lagMs: 10_000 }, percent: 50 },
  'readings are 45 s late': { meter: { ...listPrice, lagMs: 45_000 }, percent: 50 },
  'readings are 60 s late': { meter: { ...listPrice, lagMs: 60_000 }, percent: 50 },
  '0.4 points per $, from 75%': { meter: createListPriceMeter(0.4), percent: 75 },
  'requests are settled up to 8 s late': { meter: { ...listPrice, settlementDelayMs: 8000 }, percent: 50 },
}
