import { filterByTopic, type Observation } from './observations.js'
import { getWindowId, isSameReset, type Reading } from './reading.js'
import type { Report, Timing } from './report.js'

/** The endpoint is reported to repeat the old percentage "just after" a reset. */
const STALE_PERIOD_MS = 600_000
/** The endpoint rounds up, and the last request of the old window may be in no reading of ours. */
const TOLERANCE = 0.01

/**
 * Just after a reset, the usage endpoint can give the old percentage with the new reset time. Such a refresh is dated
 * before the reset, without that window, so that a probe follows.
 */
export function discountStaleRefresh(
  report: Report,
  timing: Timing,
  known: readonly Observation[],
): { report: Report; timing: Timing } {
  const findRepeated = ({ kind, utilization, resetsAt }: Reading) =>
    filterByTopic(known, 'window').find((old) => {
      const sinceResetMs = timing.arrivedAtMs - old.resetsAt * 1000
      const isRecent = sinceResetMs >= 0 && sinceResetMs < STALE_PERIOD_MS && !isSameReset(old.resetsAt, resetsAt)
      return (
        isRecent &&
        getWindowId(old.kind) === getWindowId(kind) &&
        utilization > 0 &&
        utilization >= old.utilization - TOLERANCE
      )
    })
  const resetsAtMs = (report.refresh ? report.readings : [])
    .flatMap((reading) => findRepeated(reading) ?? [])
    .map(({ resetsAt }) => resetsAt * 1000)
  if (resetsAtMs.length === 0) return { report, timing }
  return {
    report: { ...report, readings: report.readings.filter((reading) => !findRepeated(reading)) },
    timing: { ...timing, startedAtMs: Math.min(...resetsAtMs) - 1 },
  }
}
