import * as z from 'zod/mini'
import type { AccountRecord } from '../../src/account/record.js'
import type { SharedAccount } from '../../src/account/shared-account.js'
import { addStatusLine } from '../../src/account/status-line.js'
import { getErrorMessage, UsageError } from '../../src/base/errors.js'
import { toPrintable } from '../../src/base/text.js'
import { toRecord } from '../../src/sdk/fields.js'
import { isResetTime, isWindowName, parsePercentReading, type Reading, toIsoTime } from '../../src/usage/reading.js'

type StatusLineInput = { sessionId: string; readings: Reading[] }

const MAX_INPUT_BYTES = 1024 * 1024
/** A later reset, as from milliseconds, would keep every correct reading out of the account. */
const MAX_RESET_AHEAD_MS = 31 * 86_400_000

const inputSchema = z.object(
  {
    session_id: z.optional(z.string('must be a string')),
    rate_limits: z.nullish(z.record(z.string(), z.unknown(), 'must be an object')),
  },
  'must be a JSON object',
)

async function readStandardInput(): Promise<string> {
  const chunks: Buffer[] = []
  let byteCount = 0
  for await (const chunk of process.stdin) {
    byteCount += chunk.length
    if (byteCount > MAX_INPUT_BYTES) throw new UsageError('The input of --status-line can be at most 1 MiB.')
    chunks.push(chunk)
  }
  return new TextDecoder().decode(Buffer.concat(chunks))
}

/** Returns no reading for an unknown name, or a value that is absent or invalid. */
function parseWindow(kind: string, window: unknown): Reading[] {
  const { used_percentage: percent, resets_at: resetsAt } = toRecord(window)
  if (!isWindowName(kind)) return []
  const isPlausible = isResetTime(resetsAt) && resetsAt * 1000 < Date.now() + MAX_RESET_AHEAD_MS
  const reading = isPlausible && parsePercentReading(kind, percent, toIsoTime(resetsAt))
  return reading ? [reading] : []
}

/** Reads Claude Code's statusLine JSON. */
export async function readStatusLine(): Promise<StatusLineInput> {
  if (process.stdin.isTTY)
    throw new UsageError('--status-line reads the statusLine JSON from standard input. Use --oneline to only print.')
  const text = await readStandardInput()
  let json: unknown
  try {
    json = JSON.parse(text)
  } catch (error) {
    throw new UsageError(`The input of --status-line is not JSON: ${toPrintable(getErrorMessage(error))}.`)
  }
  const { data, error } = z.safeParse(inputSchema, json)
  if (!data)
    throw new UsageError(
      `${error.issues[0]?.path.join('.') || 'The input'} of --status-line ${error.issues[0]?.message}.`,
    )
  const readings = Object.entries(data.rate_limits ?? {}).flatMap(([kind, window]) => parseWindow(kind, window))
  return { sessionId: data.session_id ?? '', readings }
}

/** Writes nothing if the session has already reported these values, as it has at most calls. */
export function recordStatusLine({ replica, clock }: SharedAccount, { sessionId, readings }: StatusLineInput): void {
  const nowMs = clock.now()
  const addReadings = (record: AccountRecord): AccountRecord => addStatusLine(record, sessionId, readings, nowMs)
  if (addReadings(replica.record) !== replica.record) replica.update(addReadings)
}
