import type { SdkEvent } from '../../sdk/events.js'
import { type Fields, toRecord } from '../../sdk/fields.js'

type Task = { type: unknown; toolUseId?: unknown; isInBackground?: boolean }

const FINAL_STATUSES: unknown[] = ['completed', 'failed', 'killed', 'stopped']
/** Tasks that make no model request and may never end, such as a server or a monitor. */
const isPassive = ({ type }: Task): boolean => /bash|monitor/.test(String(type))

/** Follows whether the CLI is working, and its tasks. */
export class CliActivity {
  readonly #tasks = new Map<unknown, Task>()
  /** `unreported`: this CLI has sent no state event, so `init` and `result` stand in for them. */
  #state: 'idle' | 'running' | 'unreported-idle' | 'unreported-running' = 'unreported-idle'
  #isInTurn = false

  get isInTurn(): boolean {
    return this.#isInTurn
  }

  get isBusy(): boolean {
    return this.#state.endsWith('running') || this.listActiveTasks().length > 0
  }

  /** Returns the ids of the tasks that can make model requests, or of those of one type. */
  listActiveTasks(type?: string): unknown[] {
    return [...this.#tasks].filter(([, task]) => !isPassive(task) && (!type || task.type === type)).map(([id]) => id)
  }

  listPassiveTasks(): unknown[] {
    return [...this.#tasks].filter(([, task]) => isPassive(task)).map(([id]) => id)
  }

  findTaskId(toolUseId: unknown): unknown {
    return [...this.#tasks].find(([, task]) => task.toolUseId === toolUseId)?.[0]
  }

  findToolUseId(taskId: unknown): unknown {
    return this.#tasks.get(taskId)?.toolUseId
  }

  recordTurnStart(): void {
    this.#isInTurn = true
    if (this.#state === 'unreported-idle') this.#state = 'unreported-running'
  }

  handleEvent({ type, message }: SdkEvent): void {
    if (type === 'session_state_changed') this.#state = message.state === 'idle' ? 'idle' : 'running'
    else if (type === 'init') this.recordTurnStart()
    else if (type === 'result') this.#endTurn()
    else if (type === 'background_tasks_changed' && Array.isArray(message.tasks))
      this.#replaceBackgroundTasks(message.tasks)
    else if (type === 'task_started' && !message.ambient) {
      const isInBackground =
        this.#tasks.get(message.task_id)?.isInBackground ?? (message.is_backgrounded as boolean | undefined)
      this.#tasks.set(message.task_id, { type: message.task_type, toolUseId: message.tool_use_id, isInBackground })
    } else if (
      type === 'task_notification' ||
      (type === 'task_updated' && FINAL_STATUSES.includes(toRecord(message.patch).status))
    ) {
      this.#tasks.delete(message.task_id)
    }
  }

  /** A task can end with no notification. A foreground task cannot outlive its turn unless a background one started it. */
  #endTurn(): void {
    this.#isInTurn = false
    if (this.#state === 'unreported-running') this.#state = 'unreported-idle'
    if ([...this.#tasks.values()].some((task) => task.isInBackground !== false && !isPassive(task))) return
    for (const [id, task] of this.#tasks) if (task.isInBackground === false) this.#tasks.delete(id)
  }

  #replaceBackgroundTasks(tasks: Fields[]): void {
    const live = new Map(tasks.filter(({ ambient }) => !ambient).map((task) => [task.task_id, task.task_type]))
    for (const [id, task] of this.#tasks) if (task.isInBackground && !live.has(id)) this.#tasks.delete(id)
    for (const [id, type] of live) this.#tasks.set(id, { ...this.#tasks.get(id), type, isInBackground: true })
  }
}
