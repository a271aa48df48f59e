import { getErrorMessage } from '../../base/errors.js'
import { isVersionAtLeast, parseRelease } from '../../base/version.js'
import type { Refusal } from '../../budget/admission.js'
import type { SdkEvent } from '../../sdk/events.js'
import type { Fields } from '../../sdk/fields.js'
import type { Failure } from '../../sdk/query.js'
import { addResultTotals, toMaxTurnsResult, toStoppedResult } from './results.js'
import { CONTINUATION_PROMPT, type Run } from './run.js'
import { classifyResult } from './turn-state.js'

const FIRST_CLI_WITH_HOOKS = '2.1.118'

/** `showsStateEvents`: the caller asked for them too. */
export type FilterOptions = { showsStateEvents: boolean; mergesOpeningResult: boolean }

/** Follows a budgeted query's messages, and hides or rewrites those that the budget caused. */
export class MessageFilter {
  readonly #run: Run
  readonly #options: FilterOptions
  /** The interceptor's last refusal, which the CLI reports as an API error. */
  #interceptorRefusal: Refusal | undefined
  #isRetrying = false
  #wasLastResultRewritten = false
  /** The result of an agent's `initialPrompt`, which the stock SDK adds to that of a string prompt. */
  #openingResult: Fields | undefined

  constructor(run: Run, options: FilterOptions) {
    this.#run = run
    this.#options = options
  }

  /** Returns the message as the consumer should see it, or undefined to hide it. */
  filter(event: SdkEvent, message: Fields): Fields | undefined {
    const { type, agent } = event
    const run = this.#run
    if (type === 'result') return this.#filterResult(run.stopper.rewrite(event))
    if (type === 'init') this.#requireHooks(String(message.claude_code_version))
    if (type === 'session_state_changed') {
      if (message.state === 'idle') this.#handleIdle()
      return this.#options.showsStateEvents ? message : undefined
    }
    if (type === 'api_retry' || type === 'response') this.#isRetrying = type === 'api_retry'
    if (type === 'api_retry') this.checkRetry()
    if (type === 'response' && !run.hasHookRun && !run.isIntercepted && !agent) {
      void run.interrupt(run.controller.fail('this CLI made a request without calling a hook'))
    }
    if (run.turn.phase.type === 'deferring' && !agent && message.type === 'system' && !type?.includes('task'))
      return undefined
    if (type === 'task_notification') return run.stopper.rewrite(event)
    if (type !== 'user' && type !== 'response' && type !== 'assistant') return message
    if (!agent) run.dispatch({ type: 'message', isSynthetic: message.isSynthetic === true })
    if (type === 'user') return run.stopper.rewrite(event)
    return type === 'assistant' && !agent ? this.#filterApiError(message) : message
  }

  handleInterceptorRefusal(refusal: Refusal): void {
    this.#interceptorRefusal = refusal
    this.#run.dispatch({ type: 'refused-elsewhere', refusal })
    void this.#run.stopper.stopWorkflows()
  }

  /** No hook precedes a retry, but the CLI announces it and pauses. With a subagent active, it may be that one's. */
  checkRetry(): void {
    const { controller, tracker, activity, turn, isIntercepted } = this.#run
    if (!this.#isRetrying || isIntercepted || activity.listActiveTasks().length > 0 || turn.phase.type !== 'running')
      return
    const refusal = controller.findRefusal(tracker.describeRequest(undefined))
    if (refusal?.state.state === 'spent') void this.#run.interrupt(refusal)
  }

  /** The SDK throws at the end if the last result was an error, also if the consumer saw it as a budget's stop. */
  filterFailure(failure: Failure): Failure {
    const isCausedByResult = /returned an error result|exited with code 1\b/.test(getErrorMessage(failure?.error))
    return this.#wasLastResultRewritten && isCausedByResult ? undefined : failure
  }

  #handleIdle(): void {
    const run = this.#run
    if (run.stopper.takeStoppedWorkflow() && run.turn.pendingRefusal)
      run.prompts.sendNotice('The plan budget stopped a workflow.')
    else run.dispatch({ type: 'refusal-cleared' })
  }

  /** The SDK can be given another CLI, and an old one ignores a hook that it does not know. */
  #requireHooks(cliVersion: string): void {
    if (parseRelease(cliVersion) === undefined || isVersionAtLeast(cliVersion, FIRST_CLI_WITH_HOOKS)) return
    const reason = `Claude Code ${cliVersion} lacks the hooks, which came in ${FIRST_CLI_WITH_HOOKS}`
    void this.#run.interrupt(this.#run.controller.fail(reason))
  }

  #filterApiError(message: Fields): Fields | undefined {
    const run = this.#run
    const denial = this.#interceptorRefusal
    if (denial && JSON.stringify(message.message).includes(JSON.stringify(denial.message).slice(1, -1))) {
      run.endAbruptly(denial)
      return undefined
    }
    const refusal =
      message.error === 'rate_limit' ? run.controller.findRefusal(run.tracker.describeRequest(undefined)) : undefined
    if (refusal?.state.state === 'spent') run.endAbruptly(refusal)
    return run.turn.phase.type === 'stopping' && run.turn.phase.resumes ? undefined : message
  }

  #filterResult(result: Fields): Fields | undefined {
    const run = this.#run
    const { withheldResult, phase } = run.turn
    const action = classifyResult(run.turn, result)
    run.dispatch({ type: 'result', result })
    this.#isRetrying = false
    this.#wasLastResultRewritten = action.type !== 'pass' && action.type !== 'mark-completed'
    if (action.type === 'resume') run.prompts.sendContinuation(CONTINUATION_PROMPT)
    if (action.type === 'resume' || action.type === 'drop') return undefined
    if (phase.type === 'resuming') return result
    run.prompts.releaseDeferred()

    const total = addResultTotals(this.#openingResult, addResultTotals(withheldResult, result))
    this.#openingResult = undefined
    if (
      this.#options.mergesOpeningResult &&
      run.prompts.hasUnstartedPrompt &&
      !result.is_error &&
      run.hasHookRun &&
      result.num_turns !== 0 &&
      action.type === 'pass'
    ) {
      this.#openingResult = total
      return undefined
    }
    const wrapUp = run.controller.endTurn()
    if (action.type === 'mark-stopped') return toStoppedResult(total, action.refusal)
    if (wrapUp && !result.is_error && action.type !== 'mark-max-turns')
      return toStoppedResult(total, wrapUp, result.result)
    if (action.type === 'mark-max-turns') return toMaxTurnsResult(total, run.maxTurns)
    return action.type === 'mark-completed' ? { ...total, terminal_reason: 'completed' } : total
  }
}
