// The state of the main thread's turn under a budget, as a pure reducer.
import type { Refusal } from '../../budget/admission.js'
import type { Fields } from '../../sdk/fields.js'
import { addResultTotals } from './results.js'

export type TurnPhase =
  | { type: 'running' }
  /** A Stop hook in a settings file may have asked for another request, which was prevented. */
  | { type: 'stop-hooks-blocked'; refusal: Refusal }
  /** `isAbrupt`: the turn ends in an error of the CLI's and not at a hook. `resumes`: a prompt continues it. */
  | { type: 'stopping'; refusal: Refusal; isAbrupt: boolean; resumes: boolean }
  /** A continued turn has reached `maxTurns`, which the CLI counts from the continuation. */
  | { type: 'max-turns' }
  /** The continuation prompt was sent, and has not started. */
  | { type: 'resuming' }
  /** A queued prompt came before the continuation. It is blocked, hidden, and sent again later. */
  | { type: 'deferring' }

export type TurnState = {
  phase: TurnPhase
  /** Work was cut short outside the main thread's hooks, so its next hook refuses even if there is room by then. */
  pendingRefusal?: Refusal
  toolBatchCount: number
  /** The CLI has asked the model for more: for a Stop hook, or for the structured output. */
  expectsResponse: boolean
  /** The withheld result of the part of this turn before a wait. */
  withheldResult?: Fields
}

export type TurnEvent =
  | { type: 'refused'; refusal: Refusal; isAbrupt: boolean; resumes: boolean }
  | { type: 'refused-elsewhere' | 'stop-hooks-blocked'; refusal: Refusal }
  | { type: 'refusal-cleared' | 'tool-batch' | 'max-turns' | 'prompt-deferred' | 'resumed' }
  | { type: 'message'; isSynthetic: boolean }
  | { type: 'result'; result: Fields }

export type ResultAction =
  | { type: 'pass' | 'mark-completed' | 'mark-max-turns' | 'resume' | 'drop' }
  | { type: 'mark-stopped'; refusal: Refusal }

export const INITIAL_TURN_STATE: TurnState = { phase: { type: 'running' }, toolBatchCount: 0, expectsResponse: false }

/** Returns what to do with the `result` that ends the turn. */
export function classifyResult({ phase, expectsResponse }: TurnState, result: Fields): ResultAction {
  switch (phase.type) {
    case 'deferring':
      return { type: 'drop' }
    case 'max-turns':
      return { type: 'mark-max-turns' }
    case 'stop-hooks-blocked':
      if (expectsResponse) return { type: 'mark-stopped', refusal: phase.refusal }
      return { type: result.terminal_reason === 'stop_hook_prevented' ? 'mark-completed' : 'pass' }
    case 'stopping':
      // A turn that ended by itself, or in an error with another cause, is shown as it is.
      if (!phase.isAbrupt && (result.is_error || result.terminal_reason === 'completed')) return { type: 'pass' }
      return phase.resumes ? { type: 'resume' } : { type: 'mark-stopped', refusal: phase.refusal }
    default:
      return { type: 'pass' }
  }
}

function reduceResult(state: TurnState, result: Fields): TurnState {
  const { type } = classifyResult(state, result)
  if (type === 'drop' || state.phase.type === 'resuming') return { ...state, phase: { type: 'resuming' } }
  if (type !== 'resume')
    return { ...INITIAL_TURN_STATE, pendingRefusal: type === 'mark-stopped' ? undefined : state.pendingRefusal }
  const withheldResult = { ...addResultTotals(state.withheldResult, result), num_turns: state.toolBatchCount }
  return { ...INITIAL_TURN_STATE, phase: { type: 'resuming' }, toolBatchCount: state.toolBatchCount, withheldResult }
}

export function reduceTurn(state: TurnState, event: TurnEvent): TurnState {
  switch (event.type) {
    case 'refused': {
      const { type: _type, ...stop } = event
      const isStopping = state.phase.type === 'stopping' && !event.isAbrupt
      return { ...state, pendingRefusal: undefined, phase: isStopping ? state.phase : { type: 'stopping', ...stop } }
    }
    case 'refused-elsewhere':
      return event.refusal.isWaitAborted ? state : { ...state, pendingRefusal: event.refusal }
    case 'refusal-cleared':
      return { ...state, pendingRefusal: undefined }
    case 'stop-hooks-blocked':
      return state.phase.type === 'running' ? { ...state, phase: { type: event.type, refusal: event.refusal } } : state
    case 'tool-batch':
      return { ...state, toolBatchCount: state.toolBatchCount + 1 }
    case 'max-turns':
      return { ...state, phase: { type: 'max-turns' } }
    case 'prompt-deferred':
      return { ...state, phase: { type: 'deferring' } }
    case 'resumed':
      return { ...state, phase: { type: 'running' } }
    case 'message':
      return { ...state, expectsResponse: event.isSynthetic }
    case 'result':
      return reduceResult(state, event.result)
  }
}
