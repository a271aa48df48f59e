import { formatLocalTime } from '../../src/base/time-format.js'
import type { RunRecorder } from '../../src/budget/run-recorder.js'
import type { HostEvent } from '../../src/host/run-events.js'
import { printNotice } from '../shared/store-options.js'

const MAX_REFUSED_SESSION_COUNT = 3

/** Follows the sessions' events, and prints each pause, resumption and stop. An interactive session shows those itself. */
export class Reporter {
  readonly #recorder: RunRecorder
  readonly #label: string
  readonly #interactiveSessions = new Set<unknown>()
  /** The sessions that were refused since the last admission. */
  readonly #refusedSessions = new Set<unknown>()
  #lastLine: string | undefined
  #hasConnected = false

  constructor(recorder: RunRecorder, label: string) {
    this.#recorder = recorder
    this.#label = label
  }

  /** Whether the command keeps starting sessions that are refused. */
  get isLooping(): boolean {
    return this.#refusedSessions.size >= MAX_REFUSED_SESSION_COUNT
  }

  /** `session` is anything that tells the event's session apart. */
  record(event: HostEvent, session?: unknown): void {
    if (event.type === 'connected') {
      this.#hasConnected = true
      if (event.isInteractive) this.#interactiveSessions.add(session)
      return
    }
    const wasPaused = this.#recorder.pause !== undefined
    this.#recorder.record(event, session)
    if (this.#interactiveSessions.has(session)) return
    if (event.type === 'admitted') this.#refusedSessions.clear()
    if (event.type === 'stopped') this.#refusedSessions.add(session)
    if (event.type === 'stopped' || (event.type === 'paused' && !wasPaused)) this.print(event.message)
    if (event.type === 'resumed' && !this.#recorder.pause) this.print('Resumed.')
  }

  /** Several sessions are often stopped for one reason, which is printed once. */
  print(message: string): void {
    if (message !== this.#lastLine) printNotice(`${formatLocalTime(Date.now())} ${this.#label}: ${message}`)
    this.#lastLine = message
  }

  printSummary(): void {
    const { stop } = this.#recorder
    if (stop && this.#interactiveSessions.size > 0) this.print(stop.message)
    if (stop || this.#hasConnected) return
    printNotice(
      'No Claude Code session connected, so the budget applied to nothing. See "Where it cannot work" in docs/run.md.',
    )
  }
}
