// What a session's host tells the `run` commands above it: one line of JSON per event, in a file of each.
import { appendFileSync } from 'node:fs'
import { join } from 'node:path'
import type { RunEvent } from '../budget/admission.js'

export type HostEvent = RunEvent | { type: 'connected'; hostPid: number; isInteractive: boolean }
/** `pid` is that of the session's CLI. */
export type SessionEvent = HostEvent & { pid: number }

export const EVENTS_FILE_NAME = 'events'
/** The session id of a CLI that only refreshes, and so needs no budget, starts with this. */
export const REFRESH_SESSION_PREFIX = '00000000-0000-'

/** Does nothing once `run` has ended and removed its directory. */
export function appendSessionEvent(directory: string, event: SessionEvent): void {
  try {
    appendFileSync(join(directory, EVENTS_FILE_NAME), `${JSON.stringify(event)}\n`)
  } catch {}
}
