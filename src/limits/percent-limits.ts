// Evaluates `maxPercent`, `maxAheadOfPace` and `maxRunPercent` on the estimate.
import type { CountedCost } from '../estimate/filter.js'
import {
  forecastLevel,
  forecastPoints,
  getLowerBound,
  getReadableTimeMs,
  getUpperBound,
  isCalibrated,
  resetMeter,
} from '../estimate/forecast.js'
import { filterByWindow, findMeter, getLatestTimeMs } from '../estimate/ledger.js'
import type { Meter } from '../estimate/meter.js'
import { MARGIN_DEVIATIONS, REFUSAL_MARGIN_SHARE } from '../estimate/model.js'
import { forecastRunPoints, type RunUsage } from '../estimate/run-usage.js'
import { findWindowFamily, isWindowOfModel } from '../usage/models.js'
import { filterByTopic } from '../usage/observations.js'
import { getWindowLengthMs } from '../usage/pace.js'
import { getWindowId, isAccountWide, toTwoDecimalPercent } from '../usage/reading.js'
import type { Window } from '../usage/snapshot.js'
import type { BucketName } from '../usage/types.js'
import type { Limits } from './parse-budget.js'
import type { UsageView } from './view.js'
import type { Violation } from './violations.js'

/** Returns the points that must stay free under `limit`, after a request that is expected to use `points`. */
export type Headroom = (limit: number, points: number) => number

/** `reservations` are the costs of other requests that are in flight or queued ahead. */
export type CostedRequest = {
  model?: string
  cost: CountedCost
  reservations?: readonly CountedCost[]
  headroom?: Headroom
}

/** `uncertain`: the request may not fit, and only another reading, from `readableAtMs` on, can tell. */
export type Finding = Violation | { type: 'uncertain'; readableAtMs?: number }

/** A reading is in whole points, so another one cannot remove a smaller deviation. */
const RESOLUTION_POINTS = 1
const IDLE_MS = 600_000
export const NEAR_LIMIT_POINTS = 10

/** Whether a limit that names `kind` applies to `model`. It does unless the window belongs to another known family. */
export function isLimitOfModel(kind: BucketName, model: string | undefined): boolean {
  return !model || !findWindowFamily(kind) || isWindowOfModel(kind, model)
}

function getMaxPercent(kind: BucketName, limits: Limits, model: string | undefined): number | undefined {
  const id = getWindowId(kind)
  if (limits.maxPercent.has(id) || limits.maxAheadOfPace.has(id)) {
    return isLimitOfModel(kind, model) ? (limits.maxPercent.get(id) ?? 100) : undefined
  }
  return isAccountWide(kind) || (model && isWindowOfModel(kind, model)) ? 100 : undefined
}

/** Returns the limit that pacing sets for a window at `nowMs`, or undefined if the window is not paced. */
export function getPaceLimit(kind: BucketName, resetsAtMs: number, limits: Limits, nowMs: number): number | undefined {
  const margin = limits.maxAheadOfPace.get(getWindowId(kind))
  if (margin === undefined) return undefined
  const maxPercent = limits.maxPercent.get(getWindowId(kind)) ?? 100
  const elapsedFraction = Math.max(1 - (resetsAtMs - nowMs) / getWindowLengthMs(kind), 0)
  return Math.min(maxPercent * elapsedFraction + margin, maxPercent)
}

function mayPayOverage({ observations }: UsageView, limits: Limits): boolean {
  const allowances = filterByTopic(observations, 'allowance')
  return !limits.allowOverage && (allowances.length === 0 || allowances.some(({ isAvailable }) => isAvailable))
}

function getHeadroom({ ledger }: UsageView, meter: Meter, limit: number, { cost, headroom }: CostedRequest): number {
  return headroom?.(limit, forecastPoints(ledger, meter, [cost]).mean) ?? 0
}

function narrowScatter(cost: CountedCost): CountedCost {
  const { count = 1, inputDeviation = 0, outputDeviation = 0 } = cost
  const share = REFUSAL_MARGIN_SHARE
  return {
    ...cost,
    count: count / share ** 2,
    inputDeviation: inputDeviation * share,
    outputDeviation: outputDeviation * share,
  }
}

/** Returns whether `request` fits under `limit`, and the upper bound of the usage after it. */
function fitRequest(view: UsageView, meter: Meter, limits: Limits, limit: number, request: CostedRequest) {
  const { ledger } = view
  const { reservations = [] } = request
  const cost = narrowScatter(request.cost)
  const level = forecastLevel(ledger, meter, [...reservations, cost])
  const hasRate = isCalibrated(ledger, meter)
  // While costs do not explain the readings, each request in flight may raise the reading by its resolution.
  const unexplainedPoints = hasRate ? 0 : filterByWindow(reservations, meter.kind).length * RESOLUTION_POINTS
  const percent = Math.max(getUpperBound(level), meter.percent + RESOLUTION_POINTS + unexplainedPoints)
  if (meter.percent >= limit) return { fit: 'no', percent } as const
  const readableAtMs = getReadableTimeMs(ledger, meter)
  if (percent <= limit && readableAtMs <= view.nowMs) return { fit: 'yes', percent } as const

  const before = forecastLevel(ledger, meter, reservations)
  const margin = MARGIN_DEVIATIONS * Math.sqrt(before.variance)
  const canLearn = !hasRate || before.variance > RESOLUTION_POINTS ** 2
  // On a late meter, the last margin is kept for the request whose reading will show the settled costs.
  if (percent <= limit)
    return { fit: canLearn && percent + margin > limit ? 'uncertain' : 'yes', percent, readableAtMs } as const

  // A probe can begin over the limit, so the lower bound counts only once the run has stopped for a while.
  const isIdle = view.nowMs - getLatestTimeMs(ledger) > IDLE_MS
  const requestPoints = getUpperBound(forecastPoints(ledger, meter, [cost]))
  const lowestPercent = hasRate
    ? getLowerBound(before, meter.percent) + requestPoints
    : getLowerBound(level, meter.percent)
  if (!canLearn || lowestPercent > limit) return { fit: 'no', percent } as const
  const isLikely = !hasRate || isIdle || before.mean + REFUSAL_MARGIN_SHARE * margin + requestPoints <= limit
  const mayBeFull = getUpperBound(before) >= 100 && mayPayOverage(view, limits)
  return { fit: isLikely && !mayBeFull ? 'uncertain' : 'no', percent, readableAtMs } as const
}

function evaluateWindow(window: Window, view: UsageView, limits: Limits, request: CostedRequest): Finding[] {
  const { kind, observedAtMs } = window
  const { ledger, nowMs } = view
  const maxPercent = getMaxPercent(kind, limits, request.model)
  const meter = findMeter(ledger, kind)
  if (maxPercent === undefined || !meter) return []
  const limit = getPaceLimit(kind, window.resetsAt * 1000, limits, nowMs) ?? maxPercent
  // Overage exists to serve a full window.
  if (limits.allowOverage && limit === 100) return []
  const headroom = getHeadroom(view, meter, limit, request)
  const { fit, percent: upperPercent, readableAtMs } = fitRequest(view, meter, limits, limit - headroom, request)
  const estimatedPercent = upperPercent + headroom
  if (fit !== 'no') return fit === 'yes' ? [] : [{ type: 'uncertain', readableAtMs }]

  const percent = toTwoDecimalPercent(window.utilization)
  const violation = { kind, observedAtMs, percent, limit, readableAtMs, ...(percent < limit && { estimatedPercent }) }
  const { model, cost } = request
  const oversize = evaluateEmptyWindow(meter, view, limits, { model, cost }).filter(({ type }) => type !== 'uncertain')
  if (oversize.length > 0 && percent < limit) return oversize
  const resetAtMs = oversize.length > 0 ? Number.POSITIVE_INFINITY : window.endsAtSeconds * 1000
  if (limit === maxPercent) return [{ type: 'limit', ...violation, resumesAtMs: resetAtMs }]
  // Resume when the line leaves room for one more point, or for the request if that needs more.
  const paceResumesAtMs = Math.ceil(nowMs + ((estimatedPercent - limit) / maxPercent) * getWindowLengthMs(kind)) + 1
  const resumesAtMs = estimatedPercent > maxPercent ? resetAtMs : Math.min(paceResumesAtMs, resetAtMs)
  return [{ type: 'pace', ...violation, resumesAtMs }]
}

/** A window that has reset is at 0, so a request that does not fit then never does. */
function evaluateEmptyWindow(meter: Meter, view: UsageView, limits: Limits, request: CostedRequest): Finding[] {
  const { kind } = meter
  const limit = getMaxPercent(kind, limits, request.model)
  if (limit === undefined || (limits.allowOverage && limit === 100)) return []
  const { fit, percent } = fitRequest(view, resetMeter(view.ledger, meter), limits, limit, request)
  if (fit !== 'no') return fit === 'yes' ? [] : [{ type: 'uncertain' }]
  return [{ type: 'oversize', kind, percent, limit, observedAtMs: view.nowMs, resumesAtMs: Number.POSITIVE_INFINITY }]
}

export function evaluateWindows(view: UsageView, limits: Limits, request: CostedRequest): Finding[] {
  const { windows } = view.snapshot
  const emptyMeters = view.ledger.meters.filter(
    (meter) => !windows.some(({ kind }) => getWindowId(kind) === meter.kind),
  )
  return [
    ...windows.flatMap((window) => evaluateWindow(window, view, limits, request)),
    ...emptyMeters.flatMap((meter) => evaluateEmptyWindow(meter, view, limits, request)),
  ]
}

/** `runUsage` is a mean, so its margin covers only the scatter of the requests that are still to come. */
export function evaluateRunLimits(view: UsageView, limits: Limits, usage: RunUsage, request: CostedRequest): Finding[] {
  return [...limits.maxRunPercent].flatMap(([kind, limit]): Finding[] => {
    const meter = findMeter(view.ledger, kind)
    if (!isLimitOfModel(kind, request.model) || (!meter && limit > 0)) return []
    const violation = { kind, limit, observedAtMs: view.nowMs, resumesAtMs: Number.POSITIVE_INFINITY }
    if (!meter) return [{ type: 'run-limit', ...violation, percent: 0 }]
    const points = forecastRunPoints(usage, view.ledger, meter, [
      ...(request.reservations ?? []),
      narrowScatter(request.cost),
    ])
    const estimatedPercent =
      points.mean + MARGIN_DEVIATIONS * Math.sqrt(points.noiseVariance) + getHeadroom(view, meter, limit, request)
    if (estimatedPercent <= limit) return []
    if (!isCalibrated(view.ledger, meter) && getLowerBound(points, 0) < limit) return [{ type: 'uncertain' }]
    const percent = forecastRunPoints(usage, view.ledger, meter).mean
    return [{ type: 'run-limit', ...violation, percent, ...(percent < limit && { estimatedPercent }) }]
  })
}

/** Whether usage is unknown, or within `NEAR_LIMIT_POINTS` of a limit. */
export function isNearLimit(
  { snapshot, ledger, nowMs }: UsageView,
  limits: Limits,
  model: string | undefined,
): boolean {
  const isNear = ({ kind, resetsAt }: Window): boolean => {
    const [meter, maxPercent] = [findMeter(ledger, kind), getMaxPercent(kind, limits, model)]
    if (!meter || maxPercent === undefined) return false
    const limit = getPaceLimit(kind, resetsAt * 1000, limits, nowMs) ?? maxPercent
    return forecastLevel(ledger, meter).mean + NEAR_LIMIT_POINTS >= limit
  }
  return snapshot.windows.length === 0 || snapshot.windows.some(isNear)
}
