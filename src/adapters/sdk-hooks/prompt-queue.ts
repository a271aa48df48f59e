import { setTimeout as sleep } from 'node:timers/promises'
import { AsyncQueue } from '../../sdk/async-queue.js'
import type { SdkEvent } from '../../sdk/events.js'
import { type Fields, toRecord } from '../../sdk/fields.js'
import type { CliActivity } from './cli-activity.js'
import type { CliControls } from './cli-controls.js'

/** The CLI reports that it is idle before it has picked up a prompt or a finished task. It drops a repeated `uuid`. */
const PICK_UP_MS = 1000
/** A background shell, such as a server, may never end. The newest CLI allows it this long too. */
const PASSIVE_TASK_TIMEOUT_MS = 600_000
const MAX_UNSTARTED_COUNT = 1000

export const createUserMessage = (text: string): Fields => ({
  type: 'user',
  session_id: '',
  parent_tool_use_id: null,
  message: { role: 'user', content: [{ type: 'text', text }] },
})

export function getPromptText(prompt: unknown): string {
  const { content } = toRecord(toRecord(prompt).message)
  return Array.isArray(content)
    ? content.flatMap((block) => toRecord(block).text ?? []).join('\n')
    : String(content ?? '')
}

/**
 * The CLI's input, kept open until its work is done. Most releases would close it at the first result, and the CLI
 * treats a hook that it cannot reach as approval.
 */
export class PromptQueue implements AsyncIterable<unknown> {
  readonly #activity: CliActivity
  readonly #controls: () => CliControls | undefined
  readonly #queue = new AsyncQueue()
  /** The prompts that were sent and that no hook has shown yet. */
  #unstarted: unknown[] = []
  /** The prompts to send after the turn that is being continued, or undefined if there is no such turn. */
  #deferred: unknown[] | undefined
  #sourceState: 'open' | 'ended' = 'open'
  /** Whether a prompt or a finished task may still start a turn. */
  #mayStartTurn = false
  #awaitsResult = false
  #cancelClose: (() => void) | undefined

  constructor(activity: CliActivity, getControls: () => CliControls | undefined) {
    this.#activity = activity
    this.#controls = getControls
  }

  get hasPendingWork(): boolean {
    return this.#mayStartTurn || this.#activity.isBusy
  }

  get hasUnstartedPrompt(): boolean {
    return this.#unstarted.length > 0
  }

  [Symbol.asyncIterator](): AsyncIterator<unknown> {
    return { next: () => this.#queue.next() }
  }

  /** Sends the caller's prompts, each as `prepare` returns it. */
  async feed(prompts: unknown, prepare: (prompt: unknown) => Promise<unknown>): Promise<void> {
    try {
      const source = typeof prompts === 'string' ? [createUserMessage(prompts)] : (prompts as AsyncIterable<unknown>)
      for await (const prompt of source) {
        const prepared = await prepare(prompt)
        if (this.#deferred) this.#deferred.push(prepared)
        else this.#send(prepared)
      }
    } catch (error) {
      this.#queue.end({ error })
    }
    this.#sourceState = 'ended'
    this.#scheduleClose()
  }

  /** Sends `text`, and holds the caller's prompts until `releaseDeferred`. */
  sendContinuation(text: string): void {
    this.#deferred ??= []
    this.#mayStartTurn = true
    this.#queue.push(createUserMessage(text))
    this.#scheduleClose()
  }

  /** Starts a turn that only its hook sees, so that a stop outside any turn gets a result. */
  sendNotice(text: string): void {
    this.#send(createUserMessage(text))
  }

  /** Returns the prompts that `text` consists of, and forgets them. The CLI can join several into one. */
  takeStarted(text: string): unknown[] {
    let rest = `\n${text.trim()}\n`
    const started = this.#unstarted.filter((prompt) => {
      const part = `\n${getPromptText(prompt).trim()}\n`
      const isIncluded = rest.includes(part)
      if (isIncluded) rest = rest.replace(part, '\n')
      return isIncluded
    })
    this.#unstarted = this.#unstarted.filter((prompt) => !started.includes(prompt))
    return started
  }

  /** Sends `prompts` again after the continued turn. The CLI would drop them with their `uuid`. */
  defer(prompts: unknown[]): void {
    this.#deferred?.push(...prompts.map((prompt) => ({ ...toRecord(prompt), uuid: undefined })))
  }

  releaseDeferred(): void {
    const deferred = this.#deferred ?? []
    this.#deferred = undefined
    for (const prompt of deferred) this.#send(prompt)
  }

  /** Call after `activity` has handled the event. */
  handleEvent({ type }: SdkEvent): void {
    if (type === 'result') this.#awaitsResult = false
    if (type === 'init') {
      this.#mayStartTurn = this.#unstarted.length > 0
    } else if (type?.startsWith('task_') || type === 'background_tasks_changed') {
      this.#mayStartTurn ||= !this.#activity.isInTurn
    } else if (type !== 'result' && type !== 'session_state_changed') return
    this.#scheduleClose()
  }

  close(): void {
    this.#cancelClose?.()
    this.#sourceState = 'open'
    this.#queue.end()
  }

  #send(prompt: unknown): void {
    // A slash command need not reach the prompt hook.
    if (!getPromptText(prompt).trim().startsWith('/'))
      this.#unstarted = [...this.#unstarted.slice(-MAX_UNSTARTED_COUNT), prompt]
    this.#mayStartTurn = this.#awaitsResult = true
    this.#queue.push(prompt)
    this.#scheduleClose()
  }

  #scheduleClose(): void {
    this.#cancelClose?.()
    if (this.#sourceState === 'open' || this.#activity.isBusy) return
    const passiveTasks = this.#activity.listPassiveTasks()
    if (passiveTasks.length === 0 && !this.#mayStartTurn) {
      this.close()
      return
    }
    const cancelled = new AbortController()
    this.#cancelClose = () => cancelled.abort()
    this.#closeWhenIdle(passiveTasks, cancelled.signal).catch(() => {})
  }

  async #closeWhenIdle(passiveTasks: unknown[], signal: AbortSignal): Promise<void> {
    if (passiveTasks.length > 0) await sleep(PASSIVE_TASK_TIMEOUT_MS, undefined, { signal })
    // A task that ended after the input had closed would start a turn that no hook could stop.
    for (const id of passiveTasks) void this.#controls()?.call('stopTask', id)
    await sleep(PICK_UP_MS / 2, undefined, { signal })
    // A CLI that is still starting has not read its prompt yet.
    await this.#controls()?.flush()
    await sleep(PICK_UP_MS / 2, undefined, { signal })
    await this.#controls()?.flush()
    if (signal.aborted) return
    this.close()
    // With hooks, the SDK waits for the last prompt's result before it closes the input. A dropped prompt has none.
    if (this.#awaitsResult) await this.#controls()?.call('close')
  }
}
