import type { Refusal } from '../../budget/admission.js'
import type { AdmissionController } from '../../budget/admission-controller.js'
import { AgentStopper } from './agent-stopper.js'
import type { CliActivity } from './cli-activity.js'
import type { CliControls } from './cli-controls.js'
import type { PromptQueue } from './prompt-queue.js'
import type { RequestScopeTracker } from './request-scope.js'
import type { ResponseTracker } from './response-tracker.js'
import { INITIAL_TURN_STATE, reduceTurn, type TurnEvent, type TurnState } from './turn-state.js'

export const CONTINUATION_PROMPT = 'The plan has room again. Continue where you stopped.'

/** What a query has with or without a budget. */
export type RunParts = {
  controller: AdmissionController
  activity: CliActivity
  scope: RequestScopeTracker
  tracker: ResponseTracker
  /** Resolves once the login is identified and the interceptor, if any, is loaded. */
  ready: Promise<unknown>
  isIntercepted(): boolean
}

/** The state that the hook gate and the message filter of one budgeted query share. */
export class Run {
  readonly controller: AdmissionController
  readonly activity: CliActivity
  readonly scope: RequestScopeTracker
  readonly tracker: ResponseTracker
  readonly ready: Promise<unknown>
  readonly controls: CliControls
  readonly prompts: PromptQueue
  readonly stopper: AgentStopper
  readonly maxTurns: number
  readonly #isIntercepted: () => boolean
  #turn = INITIAL_TURN_STATE
  #hasHookRun = false

  constructor(parts: RunParts, controls: CliControls, prompts: PromptQueue, maxTurns: number | undefined) {
    this.controller = parts.controller
    this.activity = parts.activity
    this.scope = parts.scope
    this.tracker = parts.tracker
    this.ready = parts.ready
    this.#isIntercepted = parts.isIntercepted
    this.controls = controls
    this.prompts = prompts
    this.stopper = new AgentStopper(parts.activity, controls)
    this.maxTurns = maxTurns || Number.POSITIVE_INFINITY
  }

  get turn(): TurnState {
    return this.#turn
  }

  get isIntercepted(): boolean {
    return this.#isIntercepted()
  }

  get hasHookRun(): boolean {
    return this.#hasHookRun
  }

  dispatch(event: TurnEvent): void {
    this.#turn = reduceTurn(this.#turn, event)
  }

  recordPromptHook(): void {
    this.#hasHookRun = true
    this.activity.recordTurnStart()
  }

  /** Marks the turn as ended by an error of the CLI's. Under `wait` it is continued afterwards. */
  endAbruptly(refusal: Refusal): void {
    this.dispatch({
      type: 'refused',
      refusal,
      isAbrupt: true,
      resumes: !refusal.isWaitAborted && this.controller.wouldWait(refusal),
    })
  }

  /** Stops the turn where no hook can, and no tool is running. */
  async interrupt(refusal: Refusal): Promise<void> {
    this.endAbruptly(refusal)
    await this.controls.call('interrupt')
  }
}
