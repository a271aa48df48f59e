import { EventEmitter, once } from 'node:events'
import type { Refusal } from '../../budget/admission.js'
import type { SdkEvent } from '../../sdk/events.js'
import { type Fields, toRecord } from '../../sdk/fields.js'
import { type Failure, wrapMethod } from '../../sdk/query.js'
import { HookGate } from './hook-gate.js'
import type { HookCall } from './hook-options.js'
import { type FilterOptions, MessageFilter } from './message-filter.js'
import { createUserMessage, getPromptText } from './prompt-queue.js'
import type { Run } from './run.js'

/** Slash commands that make no model request, or whose requests have a hook. Others can make one, as `/recap` does. */
const UNGATED_COMMANDS = /^\/(clear|compact|config|context|cost|effort|exit|fast|help|model|status|usage)(\s|$)/
/** Methods of a query that make a model request that no hook precedes. */
const REQUESTING_METHODS = ['generateSessionTitle', 'askSideQuestion']

/** Enforces a budget on one query through the SDK's hooks. */
export class SdkHooksAdapter {
  readonly #run: Run
  readonly #gate: HookGate
  readonly #filter: MessageFilter
  readonly #results = new EventEmitter()
  #hasHalted = false

  constructor(query: Fields, run: Run, options: FilterOptions) {
    this.#run = run
    this.#gate = new HookGate(run)
    this.#filter = new MessageFilter(run, options)
    wrapMethod(query, 'interrupt', (stock, argument) => this.#interrupt(() => stock(argument)))
    wrapMethod(query, 'streamInput', (_stock, prompts) => this.feed(prompts))
    for (const method of REQUESTING_METHODS) {
      wrapMethod(query, method, async (stock, argument) => {
        const refusal = await this.#checkRoom(false)
        if (refusal) throw new Error(refusal.message)
        return stock(argument)
      })
    }
    // A summary that is computed ahead is a request that no hook precedes.
    void run.controls.call('applyFlagSettings', { precomputeCompactionEnabled: false })
  }

  handleHook(call: HookCall): Promise<Fields> {
    return this.#gate.handleHook(call)
  }

  handleInterceptorRefusal(refusal: Refusal): void {
    this.#filter.handleInterceptorRefusal(refusal)
  }

  handleUsageChange(): void {
    this.#filter.checkRetry()
  }

  /** The caller has set another budget, and so has dealt with any stop. */
  handleBudgetChange(): void {
    this.#run.dispatch({ type: 'refusal-cleared' })
  }

  /** Returns the message as the consumer should see it, or undefined to hide it. */
  filterMessage(event: SdkEvent, message: Fields): Fields | undefined {
    const output = this.#filter.filter(event, message)
    this.#run.prompts.handleEvent(event)
    if (event.type === 'result') this.#results.emit('result')
    return output
  }

  feed(prompts: unknown): Promise<void> {
    return this.#run.prompts.feed(prompts, (prompt) => this.#preparePrompt(prompt))
  }

  /** Interrupts the CLI and stops its tasks. Call before closing stdin: the CLI treats an unreachable hook as approval. */
  halt(): void {
    const { controller, controls, activity, prompts } = this.#run
    if (this.#hasHalted || !prompts.hasPendingWork) return
    this.#hasHalted = true
    void controls.call('interrupt')
    for (const id of activity.listActiveTasks()) void controls.call('stopTask', id)
    controller.fail('the query was closed')
    controller.abortWaits()
  }

  /** Call when the CLI's output has ended. Returns what the consumer's iterator should throw. */
  finish(failure: Failure): Failure {
    this.#run.controller.abortWaits()
    this.#run.prompts.close()
    this.#results.emit('result')
    return this.#filter.filterFailure(failure)
  }

  async #checkRoom(canWait: boolean): Promise<Refusal | undefined> {
    const { controller, controls, scope, ready } = this.#run
    await ready
    scope.readSettings(toRecord(await controls.call('getSettings')))
    return controller.waitForRoom(scope.scope, { canWait })
  }

  /** A refused slash command is replaced by a plain prompt, so that its hook ends the turn like any other. */
  async #preparePrompt(prompt: unknown): Promise<unknown> {
    await this.#run.ready
    const text = getPromptText(prompt).trim()
    if (!text.startsWith('/') || UNGATED_COMMANDS.test(text)) return prompt
    // The CLI would also run it only after the current turn.
    if (this.#run.activity.isInTurn || this.#run.prompts.hasUnstartedPrompt) await this.#run.controls.flush()
    if (this.#run.activity.isInTurn) await once(this.#results, 'result')
    const refusal = await this.#checkRoom(true)
    if (!refusal) return prompt
    this.#run.dispatch({ type: 'refused-elsewhere', refusal: { ...refusal, isWaitAborted: false } })
    return { ...toRecord(prompt), message: createUserMessage(`Refused: ${text}`).message }
  }

  /** A pending hook ends the turn by itself. An interrupt at that point crashes many CLIs, such as 0.3.241 and 0.3.289. */
  async #interrupt(interruptCli: () => unknown): Promise<unknown> {
    const { controller } = this.#run
    const receipt = this.#gate.isHoldingTurn && controller.isHolding ? undefined : interruptCli()
    controller.abortWaits()
    return receipt
  }
}
