// Records the usage in Claude Code's statusLine input, which has no timestamp and which an idle session repeats.
import { hashText } from '../sdk/refresher.js'
import { rankReadings } from '../usage/concurrent.js'
import { listContents, toObservations } from '../usage/observations.js'
import { isSameReset, type Reading } from '../usage/reading.js'
import { getEndSeconds } from '../usage/snapshot.js'
import { addObservations } from './client.js'
import type { AccountRecord } from './record.js'

const MAX_REMEMBERED_COUNT = 100

function addReading(record: AccountRecord, sessionId: string, reading: Reading, nowMs: number): AccountRecord {
  const key = hashText(JSON.stringify([sessionId, reading.kind])).slice(0, 12)
  const value = `${reading.utilization} ${reading.resetsAt}`
  const { statusLines = [] } = record
  const isRepeated = statusLines.some(([otherKey, otherValue]) => otherKey === key && otherValue === value)
  if (isRepeated || reading.resetsAt * 1000 <= nowMs) return record

  const entries = [...statusLines.filter(([otherKey]) => otherKey !== key), [key, value] as const]
  const remembered = { ...record, statusLines: entries.slice(-MAX_REMEMBERED_COUNT) }
  const [known] = rankReadings(record.facts, reading.kind, nowMs / 1000)
  const isLive = known !== undefined && getEndSeconds(known) * 1000 > nowMs
  const isEarlierWindow = isLive && reading.resetsAt < known.resetsAt && !isSameReset(reading.resetsAt, known.resetsAt)
  if (isLive && (reading.utilization <= known.utilization || isEarlierWindow)) return remembered
  // The reading is no older than the one that it exceeds, and may include no cost that was settled since.
  const span = { from: isLive ? known.from : (known?.to ?? nowMs), to: nowMs }
  const contents = listContents({ readings: [reading] }, [], nowMs)
  return addObservations(remembered, toObservations(contents, { startedAtMs: nowMs, arrivedAtMs: nowMs }, span), nowMs)
}

/** Returns `record` itself if the input adds nothing. It never lowers a reading. */
export function addStatusLine(
  record: AccountRecord,
  sessionId: string,
  readings: Reading[],
  nowMs: number,
): AccountRecord {
  return readings.reduce((current, reading) => addReading(current, sessionId, reading, nowMs), record)
}
