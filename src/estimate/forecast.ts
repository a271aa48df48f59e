// What the filters of one window say about its usage, together.
import { dividePoints } from './attribution.js'
import { type Cost, sum, sumByModel } from './cost.js'
import { type CountedCost, type Filter, forecast, getClassFactors, getMean, LEVEL, predict } from './filter.js'
import { type Moments, mergeGaussians } from './gaussian.js'
import { filterByWindow, type Ledger } from './ledger.js'
import { createMeter, listCosts, type Meter } from './meter.js'
import { CALIBRATED_DEVIATION, LAG_WEIGHTS, MARGIN_DEVIATIONS, READING_NOISE } from './model.js'

export type Forecast = Moments & { noiseVariance: number }

type CombinedFilter = { costs: Ledger['costs']; filter: Filter; isCalibrated?: boolean }

/** Keyed by the filters, and valid for those costs. One decision needs it several times, and so does a queue. */
const combinedFilters = new WeakMap<Meter['filters'], CombinedFilter>()

/** Returns the mixture of the meter's filters, each with the settled costs that it lacks. */
function getCombined({ costs }: Ledger, { filters, kind, readAtMs }: Meter): CombinedFilter {
  const cached = combinedFilters.get(filters)
  if (cached?.costs === costs) return cached
  const own = filterByWindow(costs, kind)
  const current = filters.map((filter) => predict(filter, listCosts(own, readAtMs - filter.lagMs)))
  const totalWeight = sum(filters.map(({ weight }) => weight))
  const filter = {
    ...(current[0] as Filter),
    ...mergeGaussians(
      current,
      filters.map(({ weight }) => weight / totalWeight),
    ),
  }
  const combined = { costs, filter }
  combinedFilters.set(filters, combined)
  return combined
}

/** Returns the points that `costs` use of the meter's window. */
export function forecastPoints(ledger: Ledger, meter: Meter, costs: readonly CountedCost[]): Forecast {
  return forecast(getCombined(ledger, meter).filter, filterByWindow(costs, meter.kind), false)
}

/** Returns the window's usage in percent, with every settled cost and with `costs`. */
export function forecastLevel(ledger: Ledger, meter: Meter, costs: readonly CountedCost[] = []): Forecast {
  const filter = getCombined(ledger, meter).filter
  const level = forecast(filter, filterByWindow(costs, meter.kind), true)
  return { ...level, mean: level.mean + Math.max(meter.percent - getMean(filter, LEVEL), 0) }
}

/** Returns when a reading will include every settled cost, at any lag that is plausible. */
export function getReadableTimeMs({ costs }: Ledger, { filters }: Meter): number {
  const lagsMs = filters.filter(({ weight }) => weight > 2 * LAG_WEIGHTS.prior).map(({ lagMs }) => lagMs)
  // A cost is dated just after the last reading, even if that is now.
  return (costs.at(-1)?.atMs ?? 0) - 1 + Math.max(0, ...lagsMs)
}

/** Returns the meter as it is when its window has reset, and no reading of the next has arrived. */
export function resetMeter(ledger: Ledger, meter: Meter): Meter {
  const reading = { ...meter, percent: 0, readAtMs: Number.POSITIVE_INFINITY }
  return createMeter(meter.kind, reading, [getCombined(ledger, meter).filter])
}

export const getUpperBound = ({ mean, variance }: Moments): number =>
  mean + MARGIN_DEVIATIONS * Math.sqrt(variance + READING_NOISE ** 2)

/** Takes the amount above `floor` as log-normal, because a normal lower bound of a wide forecast is negative. */
export function getLowerBound({ mean, variance }: Moments, floor: number): number {
  if (mean <= floor) return floor
  const logVariance = Math.log(1 + variance / (mean - floor) ** 2)
  return floor + (mean - floor) * Math.exp(-logVariance / 2 - MARGIN_DEVIATIONS * Math.sqrt(logVariance))
}

/** Returns the relative deviation of the points of `costs` that further readings could remove. */
export function getRateDeviation(ledger: Ledger, meter: Meter, costs: readonly Cost[]): number {
  const { mean, variance, noiseVariance } = forecastPoints(ledger, meter, costs)
  return mean > 0 ? Math.sqrt(Math.max(variance - noiseVariance, 0)) / mean : Number.POSITIVE_INFINITY
}

/** Whether the rate is known for the kind of work that the account has done. */
export function isCalibrated(ledger: Ledger, meter: Meter): boolean {
  const combined = getCombined(ledger, meter)
  combined.isCalibrated ??= getRateDeviation(ledger, meter, sumByModel(ledger.costs)) < CALIBRATED_DEVIATION
  return combined.isCalibrated
}

/** Divides the window's usage into the points of each label, and the rest. */
export function forecastAttribution(
  ledger: Ledger,
  meter: Meter,
): { labels: Record<string, number>; otherPoints: number } {
  if (meter.labels.length === 0) return { labels: {}, otherPoints: meter.percent }
  const otherPoints = Math.min(Math.max(meter.filters[0]?.otherPoints ?? 0, 0), meter.percent)
  // The level starts in the middle of its first reading's point.
  const points = Math.max(forecastLevel(ledger, meter).mean - 0.5 - otherPoints, 0)
  return { labels: dividePoints(meter.labels, points, getClassFactors(getCombined(ledger, meter).filter)), otherPoints }
}
