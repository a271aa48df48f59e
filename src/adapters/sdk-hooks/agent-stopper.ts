import { EventEmitter, once } from 'node:events'
import type { Refusal } from '../../budget/admission.js'
import type { SdkEvent } from '../../sdk/events.js'
import { type Fields, toRecord } from '../../sdk/fields.js'
import type { CliActivity } from './cli-activity.js'
import type { CliControls } from './cli-controls.js'
import { describeStoppedSubagent, toStoppedToolResult } from './results.js'

/** Stops subagents and workflows as tasks. After a hook's `continue: false`, the CLI would report them as completed. */
export class AgentStopper {
  readonly #activity: CliActivity
  readonly #controls: CliControls
  /** The agents of workflows that are between two hooks, and so may be running a tool. */
  readonly #workingAgents = new Set<unknown>()
  readonly #changes = new EventEmitter().setMaxListeners(0)
  /** By the id of the tool call that started the subagent. */
  readonly #refusals = new Map<unknown, Refusal>()

  #hasStoppedWorkflow = false

  constructor(activity: CliActivity, controls: CliControls) {
    this.#activity = activity
    this.#controls = controls
  }

  setWorking(agentId: unknown, isWorking: boolean): void {
    if (isWorking && !this.#isTask(agentId)) this.#workingAgents.add(agentId)
    else if (this.#workingAgents.delete(agentId)) this.#changes.emit('change')
  }

  /** A workflow's agent is no task, so its whole workflow is stopped, once the other agents' tools have finished. */
  async stop(agentId: unknown, refusal: Refusal, signal?: AbortSignal): Promise<void> {
    if (this.#isTask(agentId)) {
      this.#refusals.set(this.#activity.findToolUseId(agentId), refusal)
      await this.#controls.call('stopTask', agentId)
      return
    }
    this.setWorking(agentId, false)
    while (this.#workingAgents.size > 0 && !signal?.aborted)
      await once(this.#changes, 'change', { signal }).catch(() => {})
    await this.stopWorkflows()
  }

  async stopWorkflows(): Promise<void> {
    const ids = this.#activity.listActiveTasks('local_workflow')
    this.#hasStoppedWorkflow ||= ids.length > 0
    await Promise.all(ids.map((id) => this.#controls.call('stopTask', id)))
  }

  /** Whether a workflow was stopped since the last call. Unlike a subagent's, its end starts no turn. */
  takeStoppedWorkflow(): boolean {
    const hasStopped = this.#hasStoppedWorkflow
    this.#hasStoppedWorkflow = false
    return hasStopped
  }

  /** Returns the PostToolUse output that tells the model that its subagent did not finish. */
  createToolOutput({ tool_use_id: toolUseId }: Fields): Fields {
    const refusal = this.#refusals.get(toolUseId)
    return refusal
      ? { hookSpecificOutput: { hookEventName: 'PostToolUse', additionalContext: describeStoppedSubagent(refusal) } }
      : {}
  }

  /** Returns the message, with the result of a stopped subagent marked as an error. */
  rewrite({ type, message, body }: SdkEvent): Fields {
    if (type === 'result' && this.#activity.listActiveTasks().length === 0) {
      this.#refusals.clear()
      this.#workingAgents.clear()
    }
    // The oldest CLIs report a foreground subagent as completed even after `stopTask`.
    if (type === 'task_notification' && message.tool_use_id && this.#refusals.has(message.tool_use_id))
      return { ...message, status: 'stopped' }
    if (type !== 'user' || this.#refusals.size === 0 || !Array.isArray(body.content)) return message
    const toolUseId = body.content
      .map((block) => toRecord(block).tool_use_id)
      .find((id) => id && this.#refusals.has(id))
    const refusal = this.#refusals.get(toolUseId)
    return toolUseId && refusal ? toStoppedToolResult(message, toolUseId, refusal) : message
  }

  #isTask(agentId: unknown): boolean {
    return this.#activity.listActiveTasks().includes(agentId)
  }
}
