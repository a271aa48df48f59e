/**
 * The statistical model of one window's meter.
 *
 *   points(request) = rate of its model × (input + e^c × cacheRead + e^o × output) × noise
 *   level(t)        = Σ points of the requests that ended by t, plus use elsewhere
 *   reading(t)      = ⌊level(t − lag)⌋
 *
 * Costs are in weighted tokens (cost.ts), and `noise` has mean 1. The state is [level, c, o, a rate per model family].
 * One extended Kalman filter (filter.ts) estimates it for each lag, and the filters are weighted by how well they
 * predict the readings (meter.ts). Each reading has four explanations, which are weighted the same way and merged:
 *
 * - ordinary: the level is within the reading's point.
 * - timing: a request that ended close to the reading, or is not settled yet, is on the other side of it.
 * - change of rate: the rate has changed, perhaps several times over. It stays uncertain until later readings follow it.
 * - use elsewhere: the level is anywhere, and the reading says nothing about the rate.
 *
 * So a change of rate persists in proportion to cost, use elsewhere does not, and a late reading shows the same rises
 * as an early one, later. Until the readings tell these apart, the variance includes all of them.
 *
 * A request is admitted if the mean plus `MARGIN_DEVIATIONS` standard deviations fits under the limit.
 */

/** A normal variable exceeds this with probability 1%: the accepted risk that a request passes a limit. */
export const MARGIN_DEVIATIONS = 2.33

/** A refusal leaves points unused for certain, so the request being decided, and a probe, get this share of a margin. */
export const REFUSAL_MARGIN_SHARE = 0.5

/** The relative deviation of one request's points. Published rates scatter by 20 to 40%. */
export const REQUEST_NOISE = 0.3

/** The deviation that no filter removes, in points: sources round up, down or to the nearest, and step back by one. */
export const READING_NOISE = 0.45

/**
 * Five-hour points per million weighted tokens: the published 0.4, 3.6 and 8.9 points per list dollar, at $2.5 per
 * million. `max` is between Max 5x and Max 20x. A week holds about eight five-hour windows.
 */
export const PRIOR_RATES = { byPlan: { max: 2.5, team: 9, pro: 22 }, unknownPlan: 9, weeklyRatio: 1 / 8 }

/**
 * Relative prior deviations. The published rates span a factor of 22, so `wide` puts Pro one deviation above the
 * mean. Published weights differ from list prices by factors of up to 4, which is about three times `weight`.
 */
export const PRIOR_DEVIATIONS = { wide: 1.4, weight: 0.5 }

/** The rates drift together by this fraction per √point: 20% in half a window, as peak hours are reported to. */
export const DRIFT = 0.03

/** Use elsewhere and a change of rate are each expected once per full window. Use elsewhere also comes once an hour. */
export const EVENT_INTERVAL = { points: 100, durationMs: 3_600_000 }

/** Relative deviations of a change: headless use costs up to 2.9 times as much, and another plan up to 22 times. */
export const RATE_CHANGES = [
  { deviation: 1, share: 0.75 },
  { deviation: 8, share: 0.25 },
]

/** In half of the timing errors of a prompt reading, the requests are this many times larger than expected, as on a new account. */
export const TIMING_OUTLIER_FACTOR = 5

/** Headers were seen to include a request within seconds, and the usage endpoint to lag by several prompts. */
export const LAGS_MS = [0, 4000, 8000, 16_000, 32_000, 64_000]

/** The weight with which each lag starts beside no lag, and with which a rejected one is tried again. */
export const LAG_WEIGHTS = { prior: 0.02, retry: 1e-4 }

/** Below this relative deviation the rate counts as learned: the readings have removed four fifths of its prior variance. */
export const CALIBRATED_DEVIATION = 0.6
