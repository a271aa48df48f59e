import { closest, distance } from 'fastest-levenshtein'
import * as z from 'zod/mini'
import {
  createChoiceSchema,
  createOptionsSchema,
  createRangeSchema,
  formatValue,
  parseOptions,
} from '../base/schema.js'
import { MAX_LABEL_LENGTH } from '../estimate/attribution.js'
import { getWindowId, isWindowName } from '../usage/reading.js'
import { validatePercent } from '../usage/threshold.js'
import type { BucketName } from '../usage/types.js'

/** Limits by window id. It has only the windows that the user named, or both account-wide ones for a number. */
export type WindowLimits = ReadonlyMap<BucketName, number>

/** A validated budget with its defaults applied. */
export type Limits = {
  maxPercent: WindowLimits
  maxAheadOfPace: WindowLimits
  maxRunPercent: WindowLimits
  /** `maxPercent` if it is a number: the limit on a seat that has a spend limit and no windows. */
  maxSpendPercent: number | undefined
  allowOverage: boolean
  whenSpent: 'stop' | 'wait'
  maxWaitMs: number
  whenUnknown: 'stop' | 'run'
  wrapUp: boolean
}

const DEFAULT_MAX_WAIT_MS = 6 * 3_600_000
const KNOWN_SUFFIXES = ['opus', 'sonnet', 'haiku', 'fable', 'overage_included', 'oauth_apps', 'cowork', 'omelette']
const MAX_TYPO_DISTANCE = 2

function validateWindowName(name: string): string | undefined {
  if (!isWindowName(name)) return `names no window in "${name}". Windows are five_hour, seven_day and seven_day_<model>`
  const suffix = name.slice('seven_day_'.length)
  const nearest = closest(suffix, KNOWN_SUFFIXES)
  // `opus_4` is a version of a known family, not a typo.
  if (!suffix || suffix === nearest || /_\d/.test(suffix) || distance(suffix, nearest) > MAX_TYPO_DISTANCE)
    return undefined
  return `names no window in "${name}". The nearest known one is seven_day_${nearest}`
}

const percentSchema = createRangeSchema<number>(validatePercent)

function parseLimit(limit: unknown, path: string): WindowLimits {
  const limits = new Map<BucketName, number>()
  if (limit === undefined) return limits
  if (Object.prototype.toString.call(limit) !== '[object Object]') {
    const percent = parseOptions(percentSchema, limit, path)
    return limits.set('five_hour', percent).set('seven_day', percent)
  }
  for (const [name, value] of Object.entries(limit as object)) {
    const message = validateWindowName(name)
    if (message) throw new TypeError(`${path} ${message}.`)
    if (value === undefined) continue
    const percent = parseOptions(percentSchema, value, `${path}.${name}`)
    limits.set(getWindowId(name), Math.min(percent, limits.get(getWindowId(name)) ?? percent))
  }
  return limits
}

export const labelSchema = createRangeSchema<string>((label) => {
  if (typeof label !== 'string' || label.trim() === '')
    return `needs a text that is not empty, and got ${formatValue(label)}`
  const { length } = label.length > 2 * MAX_LABEL_LENGTH ? label : [...label]
  return length > MAX_LABEL_LENGTH ? `can have ${MAX_LABEL_LENGTH} characters, and has ${length}` : undefined
})

const budgetSchema = createOptionsSchema({
  maxPercent: z.optional(z.unknown()),
  maxAheadOfPace: z.optional(z.unknown()),
  maxRunPercent: z.optional(z.unknown()),
  allowOverage: createChoiceSchema(false, true),
  whenSpent: createChoiceSchema('stop', 'wait'),
  maxWaitMs: z.optional(
    createRangeSchema<number>((value) =>
      typeof value === 'number' && value >= 0
        ? undefined
        : `needs a number of 0 or more, and got ${formatValue(value)}`,
    ),
  ),
  whenUnknown: createChoiceSchema('stop', 'run'),
  wrapUp: createChoiceSchema(false, true),
})

/** @throws {TypeError | RangeError} For an unknown key, an unknown window or an invalid value. */
export function parseBudget(budget: unknown, path = 'budget'): Limits {
  const fields = parseOptions(budgetSchema, budget, path)
  return {
    maxPercent: parseLimit(fields.maxPercent, `${path}.maxPercent`),
    maxAheadOfPace: parseLimit(fields.maxAheadOfPace, `${path}.maxAheadOfPace`),
    maxRunPercent: parseLimit(fields.maxRunPercent, `${path}.maxRunPercent`),
    maxSpendPercent: typeof fields.maxPercent === 'number' ? fields.maxPercent : undefined,
    allowOverage: fields.allowOverage ?? false,
    whenSpent: fields.whenSpent ?? 'stop',
    maxWaitMs: fields.maxWaitMs ?? DEFAULT_MAX_WAIT_MS,
    whenUnknown: fields.whenUnknown ?? 'stop',
    wrapUp: fields.wrapUp ?? false,
  }
}
