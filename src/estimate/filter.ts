// The extended Kalman filter of model.ts, for one lag.
import { type Cost, hasPublishedWeight, type PredictedCost, sum } from './cost.js'
import {
  createCovariance,
  dot,
  type Gaussian,
  getCovariance,
  type Moments,
  mergeGaussians,
  multiplyCovariance,
  truncate,
} from './gaussian.js'
import { DRIFT, EVENT_INTERVAL, PRIOR_DEVIATIONS, RATE_CHANGES, REQUEST_NOISE, TIMING_OUTLIER_FACTOR } from './model.js'

/** The variables are the level, the logarithms of the factors of cache reads and output, and the rate of each model. */
export type Filter = Gaussian & {
  models: readonly string[]
  lagMs: number
  weight: number
  /** The points that were added to the level since the last update. */
  addedPoints: number
  /** The part of the level that no request on the account explains. */
  otherPoints: number
}

/** `count` is the number of requests that a cost adds up. */
export type CountedCost = Cost & Partial<PredictedCost> & { count?: number }

export type FilterReading = {
  percent: number
  hasRisen: boolean
  /** The time since the last update. */
  elapsedMs: number
  /** The sum of the squared points of the requests that ended close to the reading. */
  timingVariance: number
}

export const LEVEL = 0
const [CACHE_READ, OUTPUT] = [1, 2]
/** The first model takes the prior rate. */
export const FIRST_RATE = 3
/** Further models share the last rate. */
const MAX_MODEL_COUNT = 6
/** The variance of a uniform variable in one point. */
const POINT_VARIANCE = 1 / 12
const MIN_RATE = 1e-3
const STORED_DIGIT_COUNT = 6

export const getMean = ({ mean }: Gaussian, index: number): number => mean[index] ?? 0

/** Returns the learned factors of input, cache reads and output. */
export function getClassFactors(filter: Filter): [input: number, cacheRead: number, output: number] {
  return [1, Math.exp(getMean(filter, CACHE_READ)), Math.exp(getMean(filter, OUTPUT))]
}

export function createFilter(rate: number, rateDeviation: number, lagMs: number, weight: number): Filter {
  const variances = [
    POINT_VARIANCE,
    PRIOR_DEVIATIONS.weight ** 2,
    PRIOR_DEVIATIONS.weight ** 2,
    (rate * rateDeviation) ** 2,
  ]
  const covariance = createCovariance(variances.length, (row, column) => (row === column ? (variances[row] ?? 0) : 0))
  return { mean: [0, 0, 0, rate], covariance, models: [], lagMs, weight, addedPoints: 0, otherPoints: 0 }
}

/** Sets the level to somewhere in the point of `percent`, whatever was known of it. */
export function setLevel(filter: Filter, percent: number): Filter {
  const covariance = createCovariance(filter.mean.length, (row, column) => {
    if (column !== LEVEL) return getCovariance(filter, row, column)
    return row === LEVEL ? POINT_VARIANCE : 0
  })
  return { ...filter, mean: filter.mean.with(LEVEL, Math.floor(percent) + 0.5), covariance }
}

/** Allows for a change of rate by the fraction `deviation`, which also applies to `addedPoints`. */
export function widenRate(filter: Filter, deviation: number): Filter {
  const direction = [filter.addedPoints, 0, 0, ...filter.mean.slice(FIRST_RATE)]
  const covariance = createCovariance(
    filter.mean.length,
    (row, column) =>
      getCovariance(filter, row, column) + deviation ** 2 * (direction[row] ?? 0) * (direction[column] ?? 0),
  )
  return { ...filter, covariance }
}

/** A new model's rate starts as a copy of the best known one, and can differ from it as their weights are uncertain. */
export function addModel(filter: Filter, model: string): Filter {
  const { models, mean, covariance } = filter
  if (models.includes(model) || models.length >= MAX_MODEL_COUNT) return filter
  if (models.length === 0) return { ...filter, models: [model] }
  const getRelativeVariance = (index: number): number =>
    getCovariance(filter, index, index) / getMean(filter, index) ** 2
  const [source = FIRST_RATE] = models
    .map((_model, index) => FIRST_RATE + index)
    .sort((first, second) => getRelativeVariance(first) - getRelativeVariance(second))
  const deviation =
    PRIOR_DEVIATIONS[[model, String(models[source - FIRST_RATE])].every(hasPublishedWeight) ? 'weight' : 'wide']
  const rate = getMean(filter, source)
  const row = [
    ...mean.map((_mean, index) => getCovariance(filter, source, index)),
    getCovariance(filter, source, source) + (deviation * rate) ** 2,
  ]
  return { ...filter, models: [...models, model], mean: [...mean, rate], covariance: [...covariance, ...row] }
}

const addModels = (filter: Filter, costs: readonly Cost[]): Filter =>
  costs.reduce((current, { model }) => addModel(current, model), filter)

/** Returns the points of `costs`, their gradient by the state, and the variance that the state does not explain. */
function linearize(filter: Filter, costs: readonly CountedCost[]) {
  const [, cacheReadFactor, outputFactor] = getClassFactors(filter)
  const gradient = filter.mean.map(() => 0)
  let [points, noiseVariance] = [0, 0]
  for (const { model, input, cacheRead, output, count = 1, inputDeviation = 0, outputDeviation = 0 } of costs) {
    const index = FIRST_RATE + ((filter.models.indexOf(model) + MAX_MODEL_COUNT) % MAX_MODEL_COUNT)
    const rate = getMean(filter, index)
    const weighted = input + cacheReadFactor * cacheRead + outputFactor * output
    points += rate * weighted
    gradient[index] = (gradient[index] ?? 0) + weighted
    gradient[CACHE_READ] = (gradient[CACHE_READ] ?? 0) + rate * cacheReadFactor * cacheRead
    gradient[OUTPUT] = (gradient[OUTPUT] ?? 0) + rate * outputFactor * output
    const sizeVariance = inputDeviation ** 2 + (outputFactor * outputDeviation) ** 2
    noiseVariance +=
      ((REQUEST_NOISE * weighted) ** 2 / count + sizeVariance) * (rate ** 2 + getCovariance(filter, index, index))
  }
  return { points, gradient, noiseVariance }
}

/**
 * Returns the points of `costs`, on top of the level if `includesLevel`.
 * `noiseVariance` is the part of the variance that would remain if the state were known.
 */
export function forecast(
  known: Filter,
  costs: readonly CountedCost[],
  includesLevel: boolean,
): Moments & { noiseVariance: number } {
  const filter = addModels(known, costs)
  const { points, gradient, noiseVariance } = linearize(filter, costs)
  gradient[LEVEL] = Number(includesLevel)
  const variance = dot(gradient, multiplyCovariance(filter, gradient)) + noiseVariance
  return { mean: points + (includesLevel ? getMean(filter, LEVEL) : 0), variance, noiseVariance }
}

/** Adds `costs` to the level. */
export function predict(known: Filter, costs: readonly CountedCost[]): Filter {
  if (costs.length === 0) return known
  const filter = addModels(known, costs)
  const { points, gradient, noiseVariance } = linearize(filter, costs)
  gradient[LEVEL] = 1
  const withLevel = multiplyCovariance(filter, gradient)
  withLevel[LEVEL] = dot(gradient, withLevel) + noiseVariance
  const driftVariance = DRIFT ** 2 * Math.abs(points)
  const covariance = createCovariance(filter.mean.length, (row, column) => {
    if (column === LEVEL) return withLevel[row] ?? 0
    const drift = column >= FIRST_RATE ? driftVariance * getMean(filter, row) * getMean(filter, column) : 0
    return getCovariance(filter, row, column) + drift
  })
  const mean = filter.mean.with(LEVEL, getMean(filter, LEVEL) + points)
  return { ...filter, mean, covariance, addedPoints: filter.addedPoints + points }
}

/** Conditions on the variable at `index`, plus an error with `errorVariance`, being between `low` and `high`. */
function observe(
  prior: Gaussian,
  index: number,
  low: number,
  high: number,
  errorVariance = 0,
): Gaussian & { likelihood: number } {
  const [value, variance] = [getMean(prior, index), getCovariance(prior, index, index) + errorVariance]
  const observed = truncate({ mean: value, variance }, low, high)
  const gains = prior.mean.map((_mean, row) => getCovariance(prior, row, index) / variance)
  const getGain = (row: number): number => gains[row] ?? 0
  return {
    mean: prior.mean.map((mean, row) => mean + getGain(row) * (observed.mean - value)),
    covariance: createCovariance(
      gains.length,
      (row, column) =>
        getCovariance(prior, row, column) - getGain(row) * getGain(column) * (variance - observed.variance),
    ),
    likelihood: observed.probability,
  }
}

/** A rate is positive, which matters while it is within one deviation of zero. */
function constrainRates(state: Gaussian): Gaussian {
  const constrained = state.mean.reduce((current, _mean, index) => {
    const isNearZero = index >= FIRST_RATE && getMean(current, index) < Math.sqrt(getCovariance(current, index, index))
    return isNearZero ? observe(current, index, 0, Number.POSITIVE_INFINITY) : current
  }, state)
  return {
    ...constrained,
    mean: constrained.mean.map((value, index) => (index >= FIRST_RATE ? Math.max(value, MIN_RATE) : value)),
  }
}

/** Applies a reading. The weight is multiplied by the reading's likelihood. */
export function update(filter: Filter, { percent, hasRisen, elapsedMs, timingVariance }: FilterReading): Filter {
  // A full window stops rising, whatever is spent.
  const [low, high] = [Math.floor(percent), percent >= 100 ? Number.POSITIVE_INFINITY : Math.floor(percent) + 1]
  // A meter that falls behind repeats its last reading until it has caught up.
  const isBehind = !hasRisen && getMean(filter, LEVEL) - filter.addedPoints < low
  const ordinaryLow = isBehind ? Number.NEGATIVE_INFINITY : low
  const eventCount = Math.max(filter.addedPoints, POINT_VARIANCE) / EVENT_INTERVAL.points
  const [changeProbability, elsewhereProbability] = [
    eventCount,
    eventCount + elapsedMs / EVENT_INTERVAL.durationMs,
  ].map((count) => (1 - Math.exp(-2 * count)) / 2) as [number, number]
  const ordinaryProbability = (1 - changeProbability - elsewhereProbability) / 2
  const priors = [
    ordinaryProbability,
    ordinaryProbability / 2,
    ordinaryProbability / 2,
    ...RATE_CHANGES.map(({ share }) => share * changeProbability),
    elsewhereProbability,
  ]
  const elsewhere = { ...setLevel(filter, percent), likelihood: 1 / EVENT_INTERVAL.points }
  const timing = observe(filter, LEVEL, ordinaryLow, high, timingVariance)
  const timingOutlier =
    hasRisen && filter.lagMs === 0
      ? observe(filter, LEVEL, ordinaryLow, high, TIMING_OUTLIER_FACTOR ** 2 * timingVariance)
      : timing
  const explanations = [
    observe(filter, LEVEL, ordinaryLow, high),
    timing,
    timingOutlier,
    ...RATE_CHANGES.map(({ deviation }) => observe(widenRate(filter, deviation), LEVEL, low, high)),
    elsewhere,
  ]
  const likelihoods = explanations.map(({ likelihood }, index) => likelihood * (priors[index] ?? 0))
  const total = sum(likelihoods)
  const weights = likelihoods.map((likelihood) => likelihood / total)
  const { mean, covariance } = constrainRates(mergeGaussians(explanations, weights))
  const otherPoints = (weights.at(-1) ?? 0) > 0.5 ? getMean(elsewhere, LEVEL) - getMean(filter, LEVEL) : 0
  return {
    ...filter,
    mean,
    covariance,
    // Only a lag has a wide timing error, and must not lose weight for that while the readings fit it exactly.
    weight: filter.weight * (total + Math.abs((likelihoods[0] ?? 0) - sum(likelihoods.slice(1, 3)))),
    addedPoints: 0,
    otherPoints: filter.otherPoints + otherPoints,
  }
}

const round = (value: number): number => {
  const scale = 10 ** (STORED_DIGIT_COUNT - Math.ceil(Math.log10(Math.abs(value))))
  return Number.isFinite(scale) && scale >= 1 && scale < 1e22 ? Math.round(value * scale) / scale : Math.round(value)
}

/** Shortens the numbers, which every process on the account writes and parses several times per request. */
export function roundFilter(filter: Filter): Filter {
  const { mean, covariance, weight, addedPoints } = filter
  return {
    ...filter,
    mean: mean.map(round),
    covariance: covariance.map(round),
    weight: round(weight),
    addedPoints: round(addedPoints),
  }
}
