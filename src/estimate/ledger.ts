// What an account knows beyond its readings: recent costs, an estimate per window, and usage per label.
import { rankReadings } from '../usage/concurrent.js'
import { isWindowOfModel } from '../usage/models.js'
import { filterByTopic, type Observation } from '../usage/observations.js'
import { getWindowId, toTwoDecimalPercent } from '../usage/reading.js'
import { getEndSeconds } from '../usage/snapshot.js'
import type { BucketName } from '../usage/types.js'
import { addLabelCost } from './attribution.js'
import { addCost, type Cost, getTotal } from './cost.js'
import { addModel, type CountedCost, FIRST_RATE, forecast, getMean } from './filter.js'
import { advanceMeter, createMeter, createPriorFilters, getPriorRate, type Meter, type SettledCost } from './meter.js'
import { LAGS_MS } from './model.js'
import { PRIOR_HISTORY, type RequestHistory } from './predictor.js'

export type Ledger = {
  formatVersion: 1
  meters: readonly Meter[]
  /** Oldest first. Older ones are merged. */
  costs: readonly SettledCost[]
  history: RequestHistory
  /** The CLI's name for the plan, which selects the prior rate. */
  planType?: string
}

export const EMPTY_LEDGER: Ledger = { formatVersion: 1, meters: [], costs: [], history: PRIOR_HISTORY }

const MAX_COST_COUNT = 24

export function findMeter({ meters }: Ledger, kind: BucketName): Meter | undefined {
  return meters.find((meter) => meter.kind === getWindowId(kind))
}

export function filterByWindow<Item extends Cost>(costs: readonly Item[], kind: BucketName): Item[] {
  return costs.filter(({ model }) => isWindowOfModel(kind, model))
}

/** Applies the readings in `observations`. Returns `ledger` itself if it has them all. */
export function advanceLedger(
  ledger: Ledger,
  observations: readonly Observation[],
  nowMs: number,
  inFlight: readonly CountedCost[] = [],
): Ledger {
  const meters = new Map(ledger.meters.map((meter) => [meter.kind, meter]))
  for (const kind of new Set(filterByTopic(observations, 'window').map((reading) => getWindowId(reading.kind)))) {
    const readings = rankReadings(observations, kind, nowMs / 1000)
    const [best] = readings
    if (!best || getEndSeconds(best) * 1000 <= nowMs) continue
    const readAtMs = Math.max(...readings.map(({ from }) => from))
    const durationMs = Math.max(...readings.map(({ to }) => to)) - readAtMs
    const reading = {
      percent: toTwoDecimalPercent(best.utilization),
      resetsAtSeconds: best.resetsAt,
      readAtMs,
      durationMs,
      inFlight: filterByWindow(inFlight, kind),
    }
    const meter = meters.get(kind)
    meters.set(
      kind,
      meter
        ? advanceMeter(meter, reading, filterByWindow(ledger.costs, kind), nowMs)
        : createMeter(kind, reading, createPriorFilters(getPriorRate(kind, ledger.planType))),
    )
  }
  const advanced = [...meters.values()]
  return advanced.every((meter, index) => meter === ledger.meters[index]) ? ledger : { ...ledger, meters: advanced }
}

/** Sets the prior rate of the windows that have seen no cost yet. */
export function setPlanType(ledger: Ledger, planType: string): Ledger {
  const meters = ledger.meters.map((meter) =>
    meter.filters.some(({ models }) => models.length > 0)
      ? meter
      : {
          ...meter,
          filters: createMeter(meter.kind, meter, createPriorFilters(getPriorRate(meter.kind, planType))).filters,
        },
  )
  return { ...ledger, planType, meters }
}

/** Merges the two costs that are closest for their age, among those that every filter has both or neither of. */
function compactCosts(costs: readonly SettledCost[], meters: readonly Meter[], nowMs: number): readonly SettledCost[] {
  if (costs.length <= MAX_COST_COUNT) return costs
  const boundariesMs = meters.flatMap(({ readAtMs }) => LAGS_MS.map((lagMs) => readAtMs - lagMs))
  const pairs = costs.flatMap((first, index) => {
    const second = costs.find((cost, other) => other > index && cost.model === first.model)
    if (!second || boundariesMs.some((atMs) => atMs >= first.atMs && atMs < second.atMs)) return []
    return { first, second, distance: (second.atMs - first.atMs) / (nowMs - second.atMs + 1) }
  })
  const [closest] = pairs.sort((one, other) => one.distance - other.distance)
  if (!closest) return costs
  const { first, second } = closest
  const share = Math.abs(getTotal(first)) / (Math.abs(getTotal(first)) + Math.abs(getTotal(second)))
  const atMs = Math.round(second.atMs - share * (second.atMs - first.atMs))
  const merged = { ...addCost(first, second), atMs, count: first.count + second.count }
  return [...costs.filter((cost) => cost !== first && cost !== second), merged].sort(
    (one, other) => one.atMs - other.atMs,
  )
}

/** Records the cost of a request that ended at `endedAtMs`. A correction of an earlier cost can be negative. */
export function recordCost(ledger: Ledger, cost: Cost, endedAtMs: number, label: string): Ledger {
  if (getTotal(cost) === 0) return ledger
  const meters = ledger.meters.map((meter) => {
    const [best] = meter.filters
    if (!best || !isWindowOfModel(meter.kind, cost.model)) return meter
    // Relative to one rate, so that what the account learns later applies to every label alike.
    const unit = { model: cost.model, input: 1, cacheRead: 0, output: 0 }
    const ratio = forecast(best, [unit], false).mean / getMean(best, FIRST_RATE)
    const labels = addLabelCost(meter.labels, label, [ratio * cost.input, ratio * cost.cacheRead, ratio * cost.output])
    return { ...meter, labels, filters: meter.filters.map((filter) => addModel(filter, cost.model)) }
  })
  // A filter takes only the costs that are later than its last reading.
  const atMs = Math.max(endedAtMs, ledger.costs.at(-1)?.atMs ?? 0, ...meters.map(({ readAtMs }) => readAtMs + 1))
  const { model, input, cacheRead, output } = cost
  const costs = [...ledger.costs, { model, input, cacheRead, output, atMs, count: 1 }]
  return { ...ledger, meters, costs: compactCosts(costs, meters, atMs) }
}

export function getLatestTimeMs({ meters, costs }: Ledger): number {
  return Math.max(costs.at(-1)?.atMs ?? 0, ...meters.map(({ readAtMs }) => readAtMs))
}

/** Moves every time in `ledger` back, after the clock was set back. */
export function rewindLedger(ledger: Ledger, durationMs: number): Ledger {
  return {
    ...ledger,
    costs: ledger.costs.map((cost) => ({ ...cost, atMs: cost.atMs - durationMs })),
    meters: ledger.meters.map((meter) => ({
      ...meter,
      readAtMs: meter.readAtMs - durationMs,
      updatedAtMs: meter.updatedAtMs - durationMs,
    })),
  }
}
