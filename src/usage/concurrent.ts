// The rules for observations whose requests overlap. Only accounts need them, so no patch carries this file.
import { filterByTopic, getSubject, isAfter, type Observation, type TopicObservation } from './observations.js'
import { getWindowId, toWholePercent } from './reading.js'
import { computeUsageSnapshot, getEndSeconds, type UsageSnapshot } from './snapshot.js'
import type { BucketName } from './types.js'

type WindowObservation = TopicObservation<'window'>

/** Concurrent requests reach the server in any order, but only a reset or an upgrade lowers a window by this much. */
export const EARLY_RESET_POINTS = 10

const contentKeys = new WeakMap<Observation, string>()

function getContentKey(observation: Observation): string {
  const key = contentKeys.get(observation) ?? JSON.stringify({ ...observation, from: 0, to: 0, observedAtMs: 0 })
  contentKeys.set(observation, key)
  return key
}

/** Whether `added` says nothing but that `known` still holds. */
export function isRepetition(known: readonly Observation[], added: readonly Observation[]): boolean {
  return added.every((observation) => known.some((other) => getContentKey(other) === getContentKey(observation)))
}

function isSuperseded(earlier: Observation, later: Observation): boolean {
  if (isAfter(later, earlier)) return true
  return later.from >= earlier.from && later.to >= earlier.to && getContentKey(later) === getContentKey(earlier)
}

/** Keeps every observation that no other on its subject supersedes. Commutative, associative and idempotent. */
export function mergeObservations(known: readonly Observation[], added: readonly Observation[]): Observation[] {
  const bySubject = new Map<string, Observation[]>()
  for (const observation of [...known, ...added]) {
    const subject = getSubject(observation)
    const concurrent = bySubject.get(subject) ?? []
    if (concurrent.some((other) => isSuperseded(observation, other))) continue
    bySubject.set(subject, [...concurrent.filter((other) => !isSuperseded(other, observation)), observation])
  }
  return ([] as Observation[]).concat(...bySubject.values())
}

function isEarlyReset(reading: WindowObservation, earlier: Observation, earlierPercent: number): boolean {
  return reading.from > earlier.from && earlierPercent - toWholePercent(reading.utilization) >= EARLY_RESET_POINTS
}

/** Returns the current readings of one window, best first. Usage only rises, so the highest live reading is best. */
export function rankReadings(
  observations: readonly Observation[],
  kind: BucketName,
  nowSeconds: number,
): WindowObservation[] {
  const readings = filterByTopic(observations, 'window').filter(
    (reading) => getWindowId(reading.kind) === getWindowId(kind),
  )
  const isOutdated = (reading: WindowObservation): boolean =>
    readings.some(
      (other) => isAfter(other, reading) || isEarlyReset(other, reading, toWholePercent(reading.utilization)),
    )
  return readings
    .filter((reading) => !isOutdated(reading))
    .sort(
      (first, second) =>
        Number(getEndSeconds(second) > nowSeconds) - Number(getEndSeconds(first) > nowSeconds) ||
        second.utilization - first.utilization ||
        second.observedAtMs - first.observedAtMs ||
        second.resetsAt - first.resetsAt ||
        getEndSeconds(second) - getEndSeconds(first),
    )
}

/** Reduces `observations` to one reading per window and one spend per kind, as `computeUsageSnapshot` expects. */
export function resolveConcurrent(observations: readonly Observation[], nowSeconds: number): Observation[] {
  const kinds = [...new Set(filterByTopic(observations, 'window').map(({ kind }) => kind))]
  const readings = kinds.flatMap((kind) =>
    rankReadings(observations, kind, nowSeconds)
      .slice(0, 1)
      .map((reading) => ({ ...reading, kind })),
  )
  const spends = filterByTopic(observations, 'spend').sort(
    ({ spend: first }, { spend: second }) =>
      (first.percentUsed ?? 0) - (second.percentUsed ?? 0) || (first.used ?? 0) - (second.used ?? 0),
  )
  const others = observations.filter((observation) => {
    if (observation.topic === 'window' || observation.topic === 'spend') return false
    if (!('percent' in observation)) return true
    const reading = readings.find(({ kind }) => getWindowId(kind) === getWindowId(observation.kind ?? ''))
    return !reading || !isEarlyReset(reading, observation, observation.percent)
  })
  return [...readings, ...new Map(spends.map((spend) => [spend.kind, spend])).values(), ...others]
}

export function computeAccountSnapshot(observations: readonly Observation[], nowMs: number): UsageSnapshot {
  return computeUsageSnapshot(resolveConcurrent(observations, nowMs / 1000), nowMs / 1000)
}
