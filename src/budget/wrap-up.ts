// Decides when a run that is heading for a stop is told to finish, and reserves the room for that.
import { LeaseHolder, listLiveLeases, listPredictedCosts } from '../account/lease.js'
import type { Lease } from '../account/record.js'
import type { TallyStore } from '../account/run-tally.js'
import { addCost, type Cost, getTotal, sumByModel, toCost } from '../estimate/cost.js'
import type { CountedCost } from '../estimate/filter.js'
import { listViolations } from '../limits/evaluate.js'
import type { Limits } from '../limits/parse-budget.js'
import { evaluateRunLimits, evaluateWindows, type Headroom, NEAR_LIMIT_POINTS } from '../limits/percent-limits.js'
import { getResumeTimeMs, type Violation } from '../limits/violations.js'
import { hashText } from '../sdk/refresher.js'
import { createRunView, type UsageAccount } from './usage-account.js'

export const WRAP_UP_NOTE =
  '<plan-budget>The usage budget for this work is nearly spent: only a few more requests fit. Finish the step that you are on, ' +
  'and start nothing new, subagents included. Leave the work in a state that can be resumed, then end your turn with a short ' +
  'summary of what is done and what is left. This applies to the current turn.</plan-budget>'
export const ROOM_NOTE =
  '<plan-budget>The usage budget has room again. The earlier note about finishing has ended: work as usual.</plan-budget>'
export const SUBAGENT_DENIAL =
  'No subagent can start, because the usage budget is nearly spent. Finish the current step.'

type WrapUpState =
  | { type: 'working' }
  | { type: 'finishing'; violations: Violation[]; remainingCount: number; notifiedAgents: Set<string | undefined> }
  /** A wrap-up has ended, and the room has not come back. */
  | { type: 'closed' }

export type WrapUpParts = {
  account: UsageAccount
  tally: TallyStore
  runId: string
  getRecentCosts(): readonly Cost[]
}

/** The room that a run gets to finish. */
const FINISH_REQUEST_COUNT = 5
/** What another run is expected to use of its room. */
const EXPECTED_REQUEST_COUNT = FINISH_REQUEST_COUNT / 2
const TYPICAL_SHARE = 0.9
/** Added to the room, because small requests fit within one step of a reading. More gives more summaries, and is left unused. */
const HEADROOM_POINTS = 1.75
/** Requests that take this much room get no headroom. */
const AMPLE_ROOM_POINTS = 4
const getHeadroom: Headroom = (limit, points) =>
  Math.min(HEADROOM_POINTS, limit / 10, Math.max(AMPLE_ROOM_POINTS - points, 0))
const MAX_NOTIFIED_COUNT = 64

/** Returns the cost of `count` requests like `costs`. The largest are left out: they are mostly cache writes that do not repeat. */
function predictRequests(costs: readonly Cost[], count: number): CountedCost | undefined {
  const { model } = costs.at(-1) ?? {}
  const sorted = costs
    .filter((cost) => cost.model === model)
    .sort((first, second) => getTotal(first) - getTotal(second))
  const samples = sorted.slice(0, Math.floor(sorted.length * TYPICAL_SHARE))
  if (model === undefined || samples.length === 0) return undefined
  return { ...samples.reduce((total, cost) => addCost(total, cost, count / samples.length), toCost(model, {})), count }
}

export class WrapUp {
  readonly #parts: WrapUpParts
  readonly #holder: LeaseHolder
  #state: WrapUpState = { type: 'working' }
  #session: string | undefined

  constructor(parts: WrapUpParts) {
    this.#parts = parts
    this.#holder = new LeaseHolder(parts.account)
  }

  get isFinishing(): boolean {
    return this.#state.type === 'finishing'
  }

  /** Returns the note for the model if this session wrapped up earlier, and there is room again. */
  beginTurn(sessionId: string, limits: Limits): string | undefined {
    const { account } = this.#parts
    const session = hashText(sessionId).slice(0, 12)
    this.#session = session
    this.#holder.release()
    this.#state = { type: 'closed' }
    if (this.listViolations(limits).length > 0) return undefined
    this.#state = { type: 'working' }
    if (!account.record.notifiedSessions?.includes(session)) return undefined
    account.update((record) => ({
      ...record,
      notifiedSessions: record.notifiedSessions?.filter((other) => other !== session),
    }))
    return ROOM_NOTE
  }

  /** Returns what the run was heading for, if this turn was wrapped up. */
  endTurn(): Violation[] | undefined {
    this.#holder.release()
    return this.#state.type === 'finishing' ? this.#state.violations : undefined
  }

  /** Returns why a turn that began after a wrap-up may make no request. */
  listViolations(limits: Limits): Violation[] {
    const { account, tally } = this.#parts
    const { costs: [cost, ...others] = [], untilMs = 0 } = tally.read(account.record).wrapUp ?? {}
    const isClosed = this.#state.type === 'closed' && limits.wrapUp && untilMs > account.clock.now()
    // Twice the room, so that an estimate that has narrowed since does not reopen the run.
    return isClosed && cost ? this.#evaluate(limits, cost, [cost, ...others], [cost]) : []
  }

  /** Call after the tools of `agent`. Returns the note, once per agent, if it is time to finish. */
  takeNote(
    agent: string | undefined,
    limits: Limits,
    wouldWait: (violations: Violation[]) => boolean,
  ): string | undefined {
    if (this.#state.type !== 'finishing' && limits.wrapUp) this.#check(limits, wouldWait)
    if (this.#state.type !== 'finishing' || this.#state.notifiedAgents.has(agent)) return undefined
    this.#state.notifiedAgents.add(agent)
    return WRAP_UP_NOTE
  }

  /** Call at each admission, whose own reservation replaces part of the room. */
  recordAdmission(): void {
    if (this.#state.type !== 'finishing' || this.#holder.type !== 'finish') return
    this.#reserve('finish', --this.#state.remainingCount)
  }

  #reserve(type: 'intent' | 'finish', count: number): void {
    const predicted = count > 0 ? predictRequests(this.#parts.getRecentCosts(), count) : undefined
    if (predicted) this.#holder.take({ type, predicted, runId: this.#parts.runId })
    else this.#holder.release()
  }

  #evaluate(
    limits: Limits,
    cost: CountedCost,
    reservations: CountedCost[],
    ownReservations: CountedCost[],
    headroom = getHeadroom,
  ): Violation[] {
    const { account, tally } = this.#parts
    const [view, request] = [createRunView(account), { model: cost.model, cost, headroom }]
    return listViolations([
      ...evaluateRunLimits(view, limits, tally.read(account.record).usage, {
        ...request,
        reservations: ownReservations,
      }),
      ...evaluateWindows(view, limits, { ...request, reservations }),
    ])
  }

  #check(limits: Limits, wouldWait: (violations: Violation[]) => boolean): void {
    const { account, tally, runId, getRecentCosts } = this.#parts
    const cost = predictRequests(getRecentCosts(), FINISH_REQUEST_COUNT)
    if (!cost) return
    const others = listLiveLeases(account.record, account.clock.now()).filter(({ id }) => id !== this.#holder.id)
    // A note cannot be taken back, so others count at their means, without the margins with which they only queue.
    const listCosts = (leases: Lease[]): CountedCost[] =>
      sumByModel(listPredictedCosts(leases)).map((each) => ({
        ...each,
        count: leases.length * EXPECTED_REQUEST_COUNT,
      }))
    const violations = this.#evaluate(
      limits,
      cost,
      listCosts(others),
      listCosts(others.filter((lease) => lease.runId === runId)),
    )
    // Far from the limit, others' requests in flight can add up to a stop that does not come.
    const isFar = violations.length > 0 && this.#evaluate(limits, cost, [], [], () => NEAR_LIMIT_POINTS).length === 0
    if (violations.length === 0 || isFar || wouldWait(violations)) {
      if (!this.#holder.type && limits.whenSpent === 'stop') this.#reserve('intent', EXPECTED_REQUEST_COUNT)
      return
    }
    this.#state = { type: 'finishing', violations, remainingCount: FINISH_REQUEST_COUNT, notifiedAgents: new Set() }
    this.#reserve('finish', FINISH_REQUEST_COUNT)
    const wrapUp = {
      costs: [cost, ...listCosts(others)],
      untilMs: Math.min(getResumeTimeMs(violations), Number.MAX_SAFE_INTEGER),
    }
    const [addToTally, session] = [tally.change(account.record, (current) => ({ ...current, wrapUp })), this.#session]
    account.update((record) => {
      const notifiedSessions = [...(record.notifiedSessions ?? []), ...(session ? [session] : [])].slice(
        -MAX_NOTIFIED_COUNT,
      )
      return addToTally({ ...record, notifiedSessions })
    })
  }
}
