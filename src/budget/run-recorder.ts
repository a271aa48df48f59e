import type { Run } from '../account/public-types.js'
import { RUN_LEASE_MS } from '../account/run-log.js'
import type { SharedAccount } from '../account/shared-account.js'
import { logDebug } from '../base/debug.js'
import type { BudgetState } from '../limits/budget-types.js'
import { toIsoTime } from '../usage/reading.js'
import type { RunEvent } from './admission.js'

type Stop = { state: BudgetState; message: string }

/** `hasNewTurn`: a prompt came after the stop, so an admission means that the person went on. */
type SessionState = { pause?: Stop; stop?: Stop; hasNewTurn?: boolean }

const HEARTBEAT_MS = RUN_LEASE_MS / 2.5
const MAX_LISTED_COUNT = 20

const appendUnique = (values: string[], value: string | undefined): string[] =>
  value === undefined || values.includes(value) ? values : [...values, value.slice(0, 100)].slice(-MAX_LISTED_COUNT)

function reduceSession(session: SessionState, event: RunEvent): SessionState {
  switch (event.type) {
    case 'turn':
      return { ...session, hasNewTurn: true }
    case 'admitted':
      return session.hasNewTurn ? { pause: session.pause } : session
    case 'paused':
      return { ...session, pause: event }
    case 'resumed':
      return { ...session, pause: undefined }
    case 'stopped':
      return { stop: event }
    case 'completed':
      return {}
  }
}

/** Follows a run's events, and keeps its entry in the account's list of runs. A store that fails costs only that entry. */
export class RunRecorder {
  readonly #account: SharedAccount
  readonly #getPoints: () => Run['points']
  /** Only sessions that are paused or stopped. */
  readonly #sessions = new Map<unknown, SessionState>()
  #run: Omit<Run, 'state' | 'points' | 'startedAt'> & { startedAt?: string }
  #pausedAtMs: number | undefined
  #writes: Promise<void> = Promise.resolve()
  #cancelHeartbeat: (() => void) | undefined
  #hasEnded = false

  constructor(account: SharedAccount, id: string, label: string, getPoints: () => Run['points']) {
    this.#account = account
    this.#run = { id, label, waitedMs: 0, models: [], sessionIds: [] }
    this.#getPoints = getPoints
  }

  /** The last refusal after which its session did not go on. */
  get stop(): Stop | undefined {
    return [...this.#sessions.values()].findLast(({ stop }) => stop)?.stop
  }

  get pause(): Stop | undefined {
    return [...this.#sessions.values()].find(({ pause }) => pause)?.pause
  }

  /** `sessionKey` tells the sessions of one command apart. */
  record(event: RunEvent, sessionKey?: unknown): void {
    if (this.#hasEnded) return
    const [before, run] = [this.pause, this.#run]
    const session = reduceSession(this.#sessions.get(sessionKey) ?? {}, event)
    this.#sessions.delete(sessionKey)
    if (session.pause || session.stop) this.#sessions.set(sessionKey, session)
    this.#countWait()
    if (event.type === 'turn') run.sessionIds = appendUnique(run.sessionIds, event.sessionId)
    if (event.type === 'admitted') run.models = appendUnique(run.models, event.model)
    if (event.type === 'turn' || event.type === 'completed' || (run.startedAt && this.pause === before)) return
    run.startedAt ??= toIsoTime(this.#account.clock.now() / 1000)
    this.#writeLive()
  }

  /** Resolves once the ended run is stored. */
  async end(): Promise<void> {
    if (!this.#hasEnded && this.#run.startedAt) {
      this.#cancelHeartbeat?.()
      const endedAt = toIsoTime(this.#account.clock.now() / 1000)
      const stop = this.stop ?? this.pause
      const run = { ...this.#describe(stop ? 'stopped' : 'finished', stop), endedAt }
      this.#write(() => this.#account.runLog.putEnded(run))
    }
    this.#hasEnded = true
    await this.#writes
  }

  #countWait(): void {
    const nowMs = this.#account.clock.now()
    this.#run.waitedMs += Math.max(nowMs - (this.#pausedAtMs ?? nowMs), 0)
    this.#pausedAtMs = this.pause && nowMs
  }

  #describe(state: Run['state'], cause: Stop | undefined): Run {
    this.#countWait()
    const { startedAt = '', ...run } = this.#run
    const details = cause && { reason: cause.state.reason ?? ('unknown' as const), resumesAt: cause.state.resumesAt }
    return { ...run, state, ...details, startedAt, points: this.#getPoints() }
  }

  #writeLive(): void {
    this.#cancelHeartbeat?.()
    this.#cancelHeartbeat = this.#account.clock.after(HEARTBEAT_MS, () => this.#writeLive())
    this.#write(() => this.#account.runLog.putLive(this.#describe(this.pause ? 'waiting' : 'running', this.pause)))
  }

  #write(write: () => Promise<void>): void {
    this.#writes = this.#writes
      .then(() => (this.#account.replica.failure ? undefined : write()))
      .catch((error: unknown) => logDebug('The run could not be stored: %s', error))
  }
}
