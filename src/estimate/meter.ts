// One window's estimate: a filter per lag, and the last reading.
import { EARLY_RESET_POINTS } from '../usage/concurrent.js'
import { isSameReset } from '../usage/reading.js'
import { HYSTERESIS_POINTS } from '../usage/threshold.js'
import type { BucketName } from '../usage/types.js'
import type { LabelCosts } from './attribution.js'
import { type Cost, sum } from './cost.js'
import {
  type CountedCost,
  createFilter,
  type Filter,
  forecast,
  getMean,
  LEVEL,
  predict,
  roundFilter,
  setLevel,
  update,
  widenRate,
} from './filter.js'
import { DRIFT, LAG_WEIGHTS, LAGS_MS, PRIOR_DEVIATIONS, PRIOR_RATES } from './model.js'

/** The sum of `count` requests, which ended at about `atMs`. */
export type SettledCost = Cost & { atMs: number; count: number }

/** `readAtMs` is the start of the reading's request. */
type Reading = { percent: number; resetsAtSeconds: number; readAtMs: number }

/** `durationMs` is how long its response took, and `inFlight` has the predicted costs of the other requests. */
export type MeterReading = Reading & { durationMs: number; inFlight?: readonly CountedCost[] }

export type Meter = Reading & {
  kind: BucketName
  /** Best first. Each includes the costs up to its lag before `readAtMs`. */
  filters: readonly Filter[]
  /** The time of the last reading that the filters were updated with. */
  updatedAtMs: number
  labels: LabelCosts
  earlyResetAtMs?: number
}

/** Readings within one point repeat their information, so an unchanged one counts only after this much cost. */
const MIN_UPDATE_POINTS = 0.5

export function listCosts(costs: readonly SettledCost[], afterMs: number, untilMs = Number.POSITIVE_INFINITY) {
  return costs.filter(({ atMs }) => atMs > afterMs && atMs <= untilMs)
}

export function getPriorRate(kind: BucketName, planType = ''): number {
  const [, rate = PRIOR_RATES.unknownPlan] =
    Object.entries(PRIOR_RATES.byPlan).find(([name]) => planType.toLowerCase().includes(name)) ?? []
  return kind === 'five_hour' ? rate : rate * PRIOR_RATES.weeklyRatio
}

export function createPriorFilters(rate: number, deviation = PRIOR_DEVIATIONS.wide): Filter[] {
  const promptWeight = 1 - LAG_WEIGHTS.prior * (LAGS_MS.length - 1)
  return LAGS_MS.map((lagMs) => createFilter(rate, deviation, lagMs, lagMs ? LAG_WEIGHTS.prior : promptWeight))
}

/** Starts a window at `reading`, with what `filters` know of the rate. */
export function createMeter(kind: BucketName, reading: Reading, filters: readonly Filter[]): Meter {
  const { percent, resetsAtSeconds, readAtMs } = reading
  const started = filters.map((filter) => ({ ...setLevel(filter, percent), addedPoints: 0, otherPoints: percent }))
  return { kind, percent, resetsAtSeconds, readAtMs, updatedAtMs: readAtMs, filters: started, labels: [] }
}

/** Derives a filter from the best one for each lag that has none, because a meter's lag can change. */
function restoreLags({ filters, readAtMs }: Meter, costs: readonly SettledCost[]): Filter[] {
  const best = filters[0] as Filter
  const restored = LAGS_MS.filter((lagMs) => !filters.some((filter) => filter.lagMs === lagMs)).map((lagMs) => {
    const between = listCosts(costs, readAtMs - Math.max(lagMs, best.lagMs), readAtMs - Math.min(lagMs, best.lagMs))
    const mean = best.mean.with(LEVEL, getMean(best, LEVEL) - forecast(best, between, false).mean)
    return { ...(lagMs < best.lagMs ? predict(best, between) : { ...best, mean }), lagMs, weight: LAG_WEIGHTS.retry }
  })
  return [...filters, ...restored]
}

function applyReading(
  meter: Meter,
  costs: readonly SettledCost[],
  hasRisen: boolean,
  { durationMs, inFlight = [] }: MeterReading,
): Meter {
  const { percent, readAtMs, updatedAtMs } = meter
  const updated = restoreLags(meter, costs).map((filter) => {
    // The real lag can be anywhere between this one and its neighbours.
    const [atMs, rangeMs] = [readAtMs - filter.lagMs, filter.lagMs / 3]
    const nearby = listCosts(costs, atMs - rangeMs, atMs + rangeMs + durationMs)
    // A request can end, and show in a prompt reading, before its process has settled it.
    const unsettled = hasRisen && filter.lagMs === 0 ? inFlight.map((cost) => forecast(filter, [cost], false)) : []
    const timingVariance =
      sum(nearby.map((cost) => forecast(filter, [cost], false).mean ** 2 / cost.count)) +
      sum(unsettled.map(({ mean, noiseVariance }) => mean ** 2 + noiseVariance))
    return update(filter, { percent, hasRisen, elapsedMs: readAtMs - updatedAtMs, timingVariance })
  })
  const total = sum(updated.map(({ weight }) => weight))
  const filters = updated
    .map((filter) => ({ ...filter, weight: filter.weight / total }))
    .filter(({ weight }) => weight > LAG_WEIGHTS.retry)
    .sort((first, second) => second.weight - first.weight)
  return { ...meter, filters, updatedAtMs: readAtMs }
}

/** Returns `meter` itself if it already has `reading`. `costs` are the account's recent ones for this window. */
export function advanceMeter(meter: Meter, reading: MeterReading, costs: readonly SettledCost[], nowMs: number): Meter {
  const drop = meter.percent - reading.percent
  const restart = (rateDeviation: number): Meter =>
    createMeter(
      meter.kind,
      reading,
      meter.filters.map((filter) => widenRate(filter, rateDeviation)),
    )
  const hasReset = drop > 0 || meter.resetsAtSeconds * 1000 <= nowMs
  if (hasReset && !isSameReset(meter.resetsAtSeconds, reading.resetsAtSeconds)) return restart(DRIFT * Math.sqrt(50))
  if (drop >= EARLY_RESET_POINTS) {
    // An upgrade looks the same. If the window has filled since, the reset is only known to follow the last reading.
    return {
      ...restart(PRIOR_DEVIATIONS.wide),
      earlyResetAtMs: reading.percent < 5 ? reading.readAtMs : meter.readAtMs,
    }
  }
  const percent = drop > 0 && drop <= HYSTERESIS_POINTS ? meter.percent : reading.percent
  const readAtMs = Math.max(reading.readAtMs, meter.readAtMs)
  if (readAtMs === meter.readAtMs && percent === meter.percent) return meter

  const hasMoved = Math.floor(percent) !== Math.floor(meter.percent)
  // The last reading before a rise locates that rise.
  const before = hasMoved && meter.updatedAtMs < meter.readAtMs ? applyReading(meter, costs, false, reading) : meter
  const filters = before.filters.map((filter) =>
    predict(filter, listCosts(costs, meter.readAtMs - filter.lagMs, readAtMs - filter.lagMs)),
  )
  const advanced = { ...before, filters, percent, readAtMs, resetsAtSeconds: reading.resetsAtSeconds }
  const isInformative = hasMoved || filters.some(({ addedPoints }) => addedPoints >= MIN_UPDATE_POINTS)
  const result = isInformative ? applyReading(advanced, costs, hasMoved, reading) : advanced
  return { ...result, filters: result.filters.map(roundFilter) }
}
