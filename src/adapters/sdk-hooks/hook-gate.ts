import { getErrorMessage } from '../../base/errors.js'
import type { AdmissionRequest, Refusal } from '../../budget/admission.js'
import { SUBAGENT_DENIAL } from '../../budget/wrap-up.js'
import { type Fields, toRecord } from '../../sdk/fields.js'
import type { HookCall } from './hook-options.js'
import { type AgentId, toAgentName } from './response-tracker.js'
import { CONTINUATION_PROMPT, type Run } from './run.js'

/** Tools that make model requests of their own. */
const REQUESTING_TOOLS = /^(Agent|Task|Skill|SendMessage|Workflow|WebFetch|WebSearch)$/

const SUBAGENT_TOOLS = /^(Agent|Task|Workflow)$/

const measureBytes = (value: unknown): number => JSON.stringify(value)?.length ?? 0

function deliversOutput({ tool_calls: calls }: Fields): boolean {
  return Array.isArray(calls) && calls.some((call) => toRecord(call).tool_name === 'StructuredOutput')
}

function requestsContinuation({ decision, hookSpecificOutput }: Fields): boolean {
  return decision === 'block' || toRecord(hookSpecificOutput).additionalContext !== undefined
}

/** Returns the hook output that adds `note` for the model, if there is one. */
function toNoteOutput(
  { hook_event_name: hookEventName }: Fields,
  note: string | undefined,
): { output: Fields } | undefined {
  return note ? { output: { hookSpecificOutput: { hookEventName, additionalContext: note } } } : undefined
}

function toRefusalOutput(event: unknown, { message }: Pick<Refusal, 'message'>): Fields {
  if (event === 'PreCompact') return { decision: 'block', reason: message }
  if (event !== 'PreToolUse') return { continue: false, stopReason: message }
  return { hookSpecificOutput: { hookEventName: event, permissionDecision: 'deny', permissionDecisionReason: message } }
}

/** Turns the SDK's hook calls into calls of the admission controller, and its refusals into hook outputs. */
export class HookGate {
  readonly #run: Run
  readonly #modelsByToolUse = new Map<unknown, string>()
  #mainHoldCount = 0

  constructor(run: Run) {
    this.#run = run
  }

  /** Whether the main thread is at a hook whose refusal ends the turn. */
  get isHoldingTurn(): boolean {
    return this.#mainHoldCount > 0
  }

  /** Never rejects, because the CLI treats a hook that throws as approval. */
  async handleHook(call: HookCall): Promise<Fields> {
    const { hook_event_name: event, agent_id: agentId } = call.input
    let outcome: Refusal | { output: Fields } | undefined
    try {
      outcome = await this.#decide(call)
    } catch (error) {
      outcome = this.#run.controller.fail(getErrorMessage(error))
    }
    if (!outcome) return {}
    if ('output' in outcome) return outcome.output
    if (agentId === undefined && event !== 'PreToolUse') {
      this.#run.dispatch({ type: 'refused', refusal: outcome, isAbrupt: false, resumes: false })
    } else {
      this.#run.dispatch({ type: 'refused-elsewhere', refusal: outcome })
      if (event !== 'PreToolUse') await this.#run.stopper.stop(agentId, outcome, call.signal)
    }
    return toRefusalOutput(event, outcome)
  }

  async #decide(call: HookCall): Promise<Refusal | { output: Fields } | undefined> {
    const { input, userOutputs } = call
    const { tracker, stopper } = this.#run
    const { hook_event_name: event, agent_id: agentId } = input
    if (event === 'PostToolUse') return { output: stopper.createToolOutput(input) }
    if (event === 'PreToolUse') return this.#decideTool(call)
    if (event === 'UserPromptSubmit') this.#run.recordPromptHook()
    if (event === 'PostToolBatch' || event === 'Stop' || event === 'SubagentStop') {
      tracker.recordCompleteResponse(agentId)
      stopper.setWorking(agentId, false)
    }
    const outputs = await userOutputs
    switch (event) {
      case 'UserPromptSubmit':
        return this.#holdTurn(this.#decidePrompt(call))
      case 'PostToolBatch':
        return agentId === undefined ? this.#holdTurn(this.#decideToolBatch(call)) : this.#admitAfterTools(call)
      case 'SubagentStart':
        return this.#decideSubagent(call)
      case 'Stop':
      case 'SubagentStop':
        return outputs.some(requestsContinuation) ? this.#admit(call) : this.#blockStopHooks(agentId)
      default:
        return this.#decideCompaction(call)
    }
  }

  async #holdTurn<Outcome>(deciding: Promise<Outcome>): Promise<Outcome> {
    this.#mainHoldCount++
    return deciding.finally(() => this.#mainHoldCount--)
  }

  /** Reserves the agent's next request, or only checks for room if the interceptor will reserve it. */
  async #admit({ input, signal }: HookCall, addedBytes = 0, canWait = true): Promise<Refusal | undefined> {
    const { controller, tracker, stopper, turn } = this.#run
    const agentId = input.agent_id
    if (agentId === undefined && turn.pendingRefusal) return turn.pendingRefusal
    const request = tracker.describeRequest(agentId, addedBytes)
    const outcome = await (this.#run.isIntercepted || tracker.hasOpenRequest(agentId)
      ? controller.waitForRoom(request, { signal, canWait })
      : controller.acquire(request, { signal, canWait }))
    if (outcome?.type === 'refused') return outcome
    if (outcome && this.#run.isIntercepted) outcome.release()
    else if (outcome) tracker.open(agentId, outcome)
    if (agentId !== undefined) stopper.setWorking(agentId, true)
    return undefined
  }

  /** The note is decided first, because the request's own reservation is part of the room to finish. */
  async #admitAfterTools(call: HookCall): Promise<Refusal | { output: Fields } | undefined> {
    const note = this.#run.controller.takeWrapUpNote(toAgentName(call.input.agent_id))
    return (await this.#admit(call, measureBytes(call.input.tool_calls))) ?? toNoteOutput(call.input, note)
  }

  async #decidePrompt(call: HookCall): Promise<Refusal | { output: Fields } | undefined> {
    const { prompts, scope, controls, controller } = this.#run
    const text = String(call.input.prompt)
    const started = prompts.takeStarted(text)
    if (this.#run.turn.phase.type === 'resuming') {
      const hasContinuation = text.includes(CONTINUATION_PROMPT)
      if (started.length > 0) {
        prompts.defer(started)
        if (hasContinuation) prompts.sendContinuation(CONTINUATION_PROMPT)
        this.#run.dispatch({ type: 'prompt-deferred' })
        // After `continue: false`, the prompt would stay in the conversation, ahead of the continuation.
        return { output: { decision: 'block', reason: 'The interrupted turn finishes first.' } }
      }
      if (hasContinuation) this.#run.dispatch({ type: 'resumed' })
    }
    await this.#run.ready
    scope.readSettings(toRecord(await controls.call('getSettings')))
    const note = controller.beginTurn(String(call.input.session_id))
    return (await this.#admit(call, text.length)) ?? toNoteOutput(call.input, note)
  }

  async #decideToolBatch(call: HookCall): Promise<Refusal | { output: Fields } | undefined> {
    const run = this.#run
    run.dispatch({ type: 'tool-batch' })
    if (run.turn.toolBatchCount >= run.maxTurns) {
      // The CLI ends the turn here by itself, unless it has counted from a continuation.
      if (!run.turn.withheldResult) return undefined
      run.dispatch({ type: 'max-turns' })
      return { output: { continue: false } }
    }
    // Newer CLIs end the turn at a structured output, and a finished turn must not wait. If it goes on, it is resumed.
    const mayBeLast = deliversOutput(call.input)
    const outcome = await (mayBeLast
      ? this.#admit(call, measureBytes(call.input.tool_calls), false)
      : this.#admitAfterTools(call))
    if (outcome && 'message' in outcome && mayBeLast)
      run.dispatch({ type: 'refused', refusal: outcome, isAbrupt: false, resumes: run.controller.wouldWait(outcome) })
    return outcome
  }

  async #decideTool({ input, signal, userOutputs }: HookCall): Promise<Refusal | { output: Fields } | undefined> {
    const { controller, tracker, controls } = this.#run
    const { agent_id: agentId, tool_name: tool, tool_use_id: toolUseId } = input
    tracker.recordToolStart(agentId)
    if (!REQUESTING_TOOLS.test(String(tool))) return undefined
    if (controller.isWrappingUp && SUBAGENT_TOOLS.test(String(tool)))
      return { output: toRefusalOutput('PreToolUse', { message: SUBAGENT_DENIAL }) }
    await userOutputs
    await controls.flush()
    const { model } = toRecord(input.tool_input)
    const request: AdmissionRequest = {
      ...tracker.describeRequest(agentId),
      ...(typeof model === 'string' && { model }),
    }
    if (typeof model === 'string' && /^(Agent|Task)$/.test(String(tool))) this.#modelsByToolUse.set(toolUseId, model)
    // From 0.3.242 on, the usage of the response that calls this tool arrives only at its end.
    if (controller.isNearLimit(request)) await tracker.waitUntilSettled(agentId)
    return (agentId === undefined && this.#run.turn.pendingRefusal) || controller.waitForRoom(request, { signal })
  }

  #decideSubagent(call: HookCall): Promise<Refusal | undefined> {
    const toolUseId = this.#run.activity.findToolUseId(call.input.agent_id)
    const model = this.#modelsByToolUse.get(toolUseId)
    this.#modelsByToolUse.delete(toolUseId)
    if (model) this.#run.tracker.setModel(call.input.agent_id, model)
    return this.#admit(call)
  }

  async #decideCompaction({ input, signal }: HookCall): Promise<Refusal | undefined> {
    const { controller, tracker, controls, turn } = this.#run
    const isAfter = input.hook_event_name === 'PostCompact'
    // No request follows a manual compaction.
    if (isAfter && input.trigger === 'manual') return undefined
    if (isAfter) await controls.flush()
    const isMain = input.agent_id === undefined
    const refusal =
      (isMain && turn.pendingRefusal) ||
      (await controller.waitForRoom(tracker.describeRequest(input.agent_id), { signal }))
    if (refusal && isMain && input.trigger === 'auto') await this.#run.interrupt(refusal)
    return refusal
  }

  /** A Stop hook in a settings file can ask for another request, and its output is not visible here. */
  #blockStopHooks(agentId: AgentId): { output: Fields } | undefined {
    const { controller, tracker, isIntercepted } = this.#run
    const refusal = isIntercepted ? undefined : controller.findRefusal(tracker.describeRequest(agentId))
    if (agentId !== undefined) tracker.endAgent(agentId)
    if (!refusal) return undefined
    if (agentId === undefined) this.#run.dispatch({ type: 'stop-hooks-blocked', refusal })
    return { output: { continue: false, stopReason: refusal.message } }
  }
}
