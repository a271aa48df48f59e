// The stored form of the ledger, and the migration from that of 0.3.0.
import * as z from 'zod/mini'
import { sum } from '../estimate/cost.js'
import { EMPTY_LEDGER, type Ledger } from '../estimate/ledger.js'
import { createMeter, createPriorFilters, getPriorRate } from '../estimate/meter.js'

/** 0.3.0 counted list dollars. This is the rate that the priors in model.ts use. */
const USD_PER_COST_UNIT = 2.5

const [number, text] = [z.number(), z.string()]
const numbers = z.array(number)
const moments = z.tuple([number, number])
export const costShape = { model: text, input: number, cacheRead: number, output: number }
const meterShape = { kind: text, percent: number, resetsAtSeconds: number, earlyResetAtMs: z.optional(number) }

const filterSchema = z.object({
  mean: numbers,
  covariance: numbers,
  models: z.array(text),
  lagMs: number,
  weight: number,
  addedPoints: number,
  otherPoints: number,
})

const ledgerSchema = z.object({
  formatVersion: z.literal(1),
  meters: z.array(
    z.object({
      ...meterShape,
      labels: z.array(z.tuple([text, z.tuple([number, number, number])])),
      readAtMs: number,
      updatedAtMs: number,
      filters: z.array(filterSchema).check(z.minLength(1)),
    }),
  ),
  costs: z.array(z.object({ ...costShape, atMs: number, count: number })),
  history: z.object({ count: number, output: moments, extraInput: moments }),
  planType: z.optional(text),
})

/** Keeps the readings, the labels with their points, and the costs that no reading includes. The rate is a prior. */
function migrateLedger(stored: unknown): Ledger {
  const meterSchema = z.object({
    ...meterShape,
    labels: z.array(z.tuple([text, number])),
    coveredUntilMs: number,
    attributedPoints: number,
    calibration: z.array(z.object({ points: number, usd: number })),
    unreportedCosts: z.array(z.object({ model: text, usd: number, settledAtMs: number })),
  })
  const { meters = [] } = z.safeParse(z.object({ meters: z.array(meterSchema) }), stored).data ?? {}
  const unreported = meters
    .map(({ unreportedCosts }) => unreportedCosts)
    .sort((one, other) => other.length - one.length)
  return {
    ...EMPTY_LEDGER,
    costs: (unreported[0] ?? []).map(({ model, usd, settledAtMs }) => {
      // A filter takes only the costs that are later than its last reading.
      const atMs = Math.max(settledAtMs, ...meters.map(({ coveredUntilMs }) => coveredUntilMs + 1))
      return { model, input: usd / USD_PER_COST_UNIT, cacheRead: 0, output: 0, atMs, count: 1 }
    }),
    meters: meters.map(({ kind, calibration, attributedPoints, earlyResetAtMs, ...meter }) => {
      const [points, usd] = [sum(calibration.map((entry) => entry.points)), sum(calibration.map((entry) => entry.usd))]
      const rate = points >= 1 && usd > 0 ? (points / usd) * USD_PER_COST_UNIT : getPriorRate(kind)
      const created = createMeter(kind, { ...meter, readAtMs: meter.coveredUntilMs }, createPriorFilters(rate))
      return {
        ...created,
        filters: created.filters.map((filter) => ({ ...filter, otherPoints: meter.percent - attributedPoints })),
        labels: meter.labels.map(([label, labelUsd]) => [label, [labelUsd / USD_PER_COST_UNIT, 0, 0]] as const),
        earlyResetAtMs,
      }
    }),
  }
}

/** Takes a record's `estimate`, and its `ledger` from 0.3.0. An invalid one is learned again. */
export function parseLedger(estimate: unknown, oldLedger: unknown): Ledger {
  if (estimate === undefined) return oldLedger === undefined ? EMPTY_LEDGER : migrateLedger(oldLedger)
  return z.safeParse(ledgerSchema, estimate).success ? (estimate as Ledger) : EMPTY_LEDGER
}
