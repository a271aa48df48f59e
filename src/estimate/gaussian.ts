/** A multivariate normal distribution. `covariance` is the lower triangle of the matrix, row by row. */
export type Gaussian = { mean: readonly number[]; covariance: readonly number[] }

export type Moments = { mean: number; variance: number }

const QUADRATURE_POINT_COUNT = 24
const RANGE_DEVIATIONS = 6

export function getCovariance({ covariance }: Gaussian, row: number, column: number): number {
  return (
    (row < column ? covariance[(column * (column + 1)) / 2 + row] : covariance[(row * (row + 1)) / 2 + column]) ?? 0
  )
}

export function createCovariance(size: number, getEntry: (row: number, column: number) => number): number[] {
  const covariance: number[] = []
  for (let row = 0; row < size; row++)
    for (let column = 0; column <= row; column++) covariance.push(getEntry(row, column))
  return covariance
}

/** Returns the covariance of each variable with `Σ coefficients[i] × variable[i]`. */
export function multiplyCovariance(gaussian: Gaussian, coefficients: readonly number[]): number[] {
  return gaussian.mean.map((_mean, row) =>
    coefficients.reduce((total, value, column) => total + value * getCovariance(gaussian, row, column), 0),
  )
}

export function dot(first: readonly number[], second: readonly number[]): number {
  return first.reduce((total, value, index) => total + value * (second[index] ?? 0), 0)
}

/** Returns the probability that a normal variable is between `low` and `high`, and its moments if it is. */
export function truncate({ mean, variance }: Moments, low: number, high: number): Moments & { probability: number } {
  const deviation = Math.sqrt(variance)
  const start = Math.max((low - mean) / deviation, -RANGE_DEVIATIONS)
  const step = (Math.min((high - mean) / deviation, RANGE_DEVIATIONS) - start) / QUADRATURE_POINT_COUNT
  if (!(step > 0)) return { mean, variance, probability: 0 }
  let [mass, first, second] = [0, 0, 0]
  for (let index = 0.5; index < QUADRATURE_POINT_COUNT; index++) {
    const score = start + index * step
    const density = Math.exp(-(score ** 2) / 2)
    mass += density
    first += density * score
    second += density * score ** 2
  }
  return {
    mean: mean + (deviation * first) / mass,
    variance: variance * (second / mass - (first / mass) ** 2),
    probability: (mass * step) / Math.sqrt(2 * Math.PI),
  }
}

/** Returns the normal distribution with the moments of a mixture. The weights add up to 1. */
export function mergeGaussians(parts: readonly Gaussian[], weights: readonly number[]): Gaussian {
  const average = (getValue: (part: Gaussian) => number): number =>
    parts.reduce((total, part, index) => total + (weights[index] ?? 0) * getValue(part), 0)
  const mean = (parts[0]?.mean ?? []).map((_mean, index) => average((part) => part.mean[index] ?? 0))
  const getOffset = (part: Gaussian, index: number): number => (part.mean[index] ?? 0) - (mean[index] ?? 0)
  const covariance = createCovariance(mean.length, (row, column) =>
    average((part) => getCovariance(part, row, column) + getOffset(part, row) * getOffset(part, column)),
  )
  return { mean, covariance }
}
