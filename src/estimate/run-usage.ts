// Adds up the points that one run has used in each window, across resets.
import type { BucketName } from '../usage/types.js'
import { type Cost, sumByModel } from './cost.js'
import { type Forecast, forecastPoints, getRateDeviation } from './forecast.js'
import { filterByWindow, type Ledger } from './ledger.js'
import type { Meter } from './meter.js'

/**
 * Costs are converted to `points` once the readings after them have confirmed the rate. Until then they are `recent`
 * and then `confirming`, and follow what the account learns.
 */
type WindowUsage = { kind: BucketName; points: number; confirming: readonly Cost[]; recent: readonly Cost[] }

export type RunUsage = readonly WindowUsage[]

/** Two rises of a reading show a change of rate. */
const CONFIRMATION_POINTS = 2
/** The relative deviation at which further readings would change little. */
const MAX_DEVIATION = 0.15

function findWindowUsage(usage: RunUsage, kind: BucketName): WindowUsage {
  return usage.find((window) => window.kind === kind) ?? { kind, points: 0, confirming: [], recent: [] }
}

export function addRunCost(usage: RunUsage, ledger: Ledger, cost: Cost): RunUsage {
  const { meters } = ledger
  const updated = meters.map((meter): WindowUsage => {
    const window = findWindowUsage(usage, meter.kind)
    const recent = sumByModel([...window.recent, ...filterByWindow([cost], meter.kind)])
    const isConfirmed =
      forecastPoints(ledger, meter, recent).mean >= CONFIRMATION_POINTS &&
      getRateDeviation(ledger, meter, recent) < MAX_DEVIATION
    if (!isConfirmed) return { ...window, recent }
    return {
      ...window,
      points: window.points + forecastPoints(ledger, meter, window.confirming).mean,
      confirming: recent,
      recent: [],
    }
  })
  return [...usage.filter(({ kind }) => !meters.some((meter) => meter.kind === kind)), ...updated]
}

/** Returns the points that the run will have used after `costs`. */
export function forecastRunPoints(
  usage: RunUsage,
  ledger: Ledger,
  meter: Meter,
  costs: readonly Cost[] = [],
): Forecast {
  const { points, confirming, recent } = findWindowUsage(usage, meter.kind)
  const settled = [...confirming, ...recent].map((cost) => ({ ...cost, count: Number.POSITIVE_INFINITY }))
  const forecast = forecastPoints(ledger, meter, [...settled, ...costs])
  return { ...forecast, mean: Math.max(points + forecast.mean, 0) }
}
