import { getWindowId, isAccountWide } from './reading.js'
import type { BucketName } from './types.js'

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
