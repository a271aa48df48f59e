import { getWindowId, isAccountWide } from './reading.js'
import type { BucketName } from './types.js'

/** Approximate list prices. They only relate models and tokens to each other: calibration corrects them. */
const USD_PER_MILLION_INPUT_TOKENS: Record<string, number> = { haiku: 1, sonnet: 3, opus: 5, fable: 8 }
const UNKNOWN_MODEL_PRICE = 5
const PRICE_FACTORS = { input: 1, cacheRead: 0.1, cacheWrite: 2, output: 5 }

export type TokenCounts = Partial<Record<keyof typeof PRICE_FACTORS, number>>

const findKnownFamily = (name: string): string | undefined => /haiku|sonnet|opus|fable/.exec(name.toLowerCase())?.[0]

/** `claude-opus-4-8[1m]` becomes `opus`. A model of no known family is its own. */
export function getModelFamily(model: string): string {
  return (
    findKnownFamily(model) ??
    model
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '_')
      .slice(0, 64)
  )
}

/** Returns the known model family that a per-model window limits. */
export function findWindowFamily(kind: BucketName): string | undefined {
  return getWindowId(kind) === 'seven_day_overage_included' ? 'fable' : findKnownFamily(kind)
}

/** Whether a request for `model` counts toward the window `kind`. */
export function isWindowOfModel(kind: BucketName, model: string): boolean {
  if (isAccountWide(kind)) return true
  const family = getModelFamily(model)
  return findWindowFamily(kind) === family || family.includes(kind.slice('seven_day_'.length))
}

export function priceTokens(
  model: string,
  { input = 0, cacheRead = 0, cacheWrite = 0, output = 0 }: TokenCounts,
): number {
  const weighted =
    input * PRICE_FACTORS.input +
    cacheRead * PRICE_FACTORS.cacheRead +
    cacheWrite * PRICE_FACTORS.cacheWrite +
    output * PRICE_FACTORS.output
  return (weighted * (USD_PER_MILLION_INPUT_TOKENS[findKnownFamily(model) ?? ''] ?? UNKNOWN_MODEL_PRICE)) / 1e6
}
