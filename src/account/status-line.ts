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
  const { statusLines = [] } = record
  const [utilization, resetsAt, seenAtMs] =
    statusLines
      .find(([other]) => other === key)?.[1]
      .split(' ')
      .map(Number) ?? []
  if ((utilization === reading.utilization && resetsAt === reading.resetsAt) || reading.resetsAt * 1000 <= nowMs)
    return record

  const entry = [key, `${reading.utilization} ${reading.resetsAt} ${nowMs}`] as const
  const entries = [...statusLines.filter(([other]) => other !== key), entry]
  const remembered = { ...record, statusLines: entries.slice(-MAX_REMEMBERED_COUNT) }
  const [known] = rankReadings(record.facts, reading.kind, nowMs / 1000)
  const isLive = known !== undefined && getEndSeconds(known) * 1000 > nowMs
  const isEarlierWindow = isLive && reading.resetsAt < known.resetsAt && !isSameReset(reading.resetsAt, known.resetsAt)
  // A session's first value can be of any age.
  if (seenAtMs === undefined && isLive && (reading.utilization <= known.utilization || isEarlierWindow))
    return remembered
  // A later value was read since the one before. A first one is no older than the reading that it exceeds.
  const from = Math.min(seenAtMs ?? (isLive ? known.from : (known?.to ?? nowMs)), nowMs)
  const contents = listContents({ readings: [reading] }, [], nowMs)
  const timing = { startedAtMs: nowMs, arrivedAtMs: nowMs }
  return addObservations(remembered, toObservations(contents, timing, { from, to: nowMs }), nowMs)
}

/** Returns `record` itself if the input adds nothing. */
export function addStatusLine(
  record: AccountRecord,
  sessionId: string,
  readings: Reading[],
  nowMs: number,
): AccountRecord {
  return readings.reduce((current, reading) => addReading(current, sessionId, reading, nowMs), record)
}
