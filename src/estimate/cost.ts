// The cost of a request, in millions of weighted tokens.
import { getModelFamily } from '../usage/models.js'

export type TokenCounts = { input: number; cacheRead: number; cacheWrite: number; output: number }

/** `model` is a model family, and `input` includes cache writes. */
export type Cost = { model: string; input: number; cacheRead: number; output: number }

/** The deviations are those of the part that is unknown until the response ends. */
export type PredictedCost = Cost & { inputDeviation: number; outputDeviation: number }

/** A published fit to the real meter (tksfjt1024, Zenn, 2026-10-01). They are priors: the filter corrects them. */
const MODEL_WEIGHTS = new Map(Object.entries({ haiku: 1, sonnet: 1.5, opus: 2.2, fable: 10 }))
export const CLASS_WEIGHTS: TokenCounts = { input: 1, cacheWrite: 1.25, cacheRead: 0.025, output: 5 }
/** The geometric mean of the published weights. */
const UNKNOWN_MODEL_WEIGHT = 2.4

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0)

/** Takes the `usage` of the Messages API. A count that is absent or invalid is 0. */
export function parseTokenCounts(usage: Record<string, unknown>): TokenCounts {
  const toCount = (value: unknown): number => (Number.isFinite(Number(value)) ? Math.max(Number(value), 0) : 0)
  return {
    input: toCount(usage.input_tokens),
    cacheRead: toCount(usage.cache_read_input_tokens),
    cacheWrite: toCount(usage.cache_creation_input_tokens),
    output: toCount(usage.output_tokens),
  }
}

export const hasPublishedWeight = (family: string): boolean => MODEL_WEIGHTS.has(family)

export function toCost(
  model: string,
  { input = 0, cacheRead = 0, cacheWrite = 0, output = 0 }: Partial<TokenCounts>,
): Cost {
  const family = getModelFamily(model)
  const weight = (MODEL_WEIGHTS.get(family) ?? UNKNOWN_MODEL_WEIGHT) / 1e6
  return {
    model: family,
    input: weight * (input * CLASS_WEIGHTS.input + cacheWrite * CLASS_WEIGHTS.cacheWrite),
    cacheRead: weight * cacheRead * CLASS_WEIGHTS.cacheRead,
    output: weight * output * CLASS_WEIGHTS.output,
  }
}

export const getTotal = ({ input, cacheRead, output }: Cost): number => input + cacheRead + output

/** Returns `cost + factor × added`, for the model of `cost`. */
export function addCost(cost: Cost, added: Cost, factor = 1): Cost {
  return {
    model: cost.model,
    input: cost.input + factor * added.input,
    cacheRead: cost.cacheRead + factor * added.cacheRead,
    output: cost.output + factor * added.output,
  }
}

/** Returns one cost per model. */
export function sumByModel(costs: readonly Cost[]): Cost[] {
  const totals = new Map<string, Cost>()
  for (const cost of costs) totals.set(cost.model, addCost(totals.get(cost.model) ?? toCost(cost.model, {}), cost))
  return [...totals.values()]
}
