import type { ConversationUsage } from '../usage/state.js'
import type { SdkEvent } from './events.js'
import { type Fields, toAmount, toRecord } from './fields.js'

/** A request can add `[1m]` to a model's name, and a response can add a date. */
const toBaseModel = (model: unknown): string => String(model).replace(/\[.*\]$|-\d{8}$/, '')

/** Reads the session's id, context and cost from the SDK's messages. */
export class Conversation {
  readonly #onChange: (usage: ConversationUsage) => void
  #usage: ConversationUsage = {}
  #sessionId: string | undefined
  #requestedModel: unknown
  /** Differs from the requested model after a fallback. */
  #respondingModel: unknown

  constructor(onChange: (usage: ConversationUsage) => void) {
    this.#onChange = onChange
  }

  /** Undefined before the first `init`. */
  get sessionId(): string | undefined {
    return this.#sessionId
  }

  handleEvent({ type, agent, message, body }: SdkEvent): void {
    if (agent) return
    if (type === 'init') this.#readInit(message)
    else if (type === 'result') this.#readResult(message)
    else if (type === 'compact_boundary' || type === 'conversation_reset') this.#update({ tokens: undefined })
    else if (type === 'response') this.#readResponse(body)
  }

  #readInit(init: Fields): void {
    this.#readSessionId(init)
    if (init.model === this.#requestedModel) return
    this.#requestedModel = this.#respondingModel = init.model
    this.#update({ contextWindow: undefined })
  }

  #readResponse({ model, usage }: Fields): void {
    if (toBaseModel(model) !== toBaseModel(this.#respondingModel)) this.#update({ contextWindow: undefined })
    this.#respondingModel = model
    const counts = toRecord(usage)
    const input = toAmount(counts.input_tokens)
    const cached = (toAmount(counts.cache_read_input_tokens) ?? 0) + (toAmount(counts.cache_creation_input_tokens) ?? 0)
    this.#update({ tokens: input === undefined ? undefined : input + cached })
  }

  #readResult(result: Fields): void {
    if (this.#sessionId !== undefined) this.#readSessionId(result)
    const byModel = toRecord(result.modelUsage)
    const models = [String(this.#requestedModel), ...Object.keys(byModel)]
    const model = models.find((name) => toBaseModel(name) === toBaseModel(this.#respondingModel)) ?? models[0]
    const cost = toAmount(result.total_cost_usd)
    const isZeroedByCrash = cost === 0 && result.is_error === true && this.#usage.costUsd !== undefined
    this.#update({
      contextWindow: toAmount(toRecord(byModel[String(model)]).contextWindow) || this.#usage.contextWindow,
      costUsd: cost === undefined || isZeroedByCrash ? this.#usage.costUsd : cost,
    })
  }

  /** A new id means that the conversation was cleared. */
  #readSessionId({ session_id: sessionId }: Fields): void {
    if (typeof sessionId !== 'string' || sessionId === this.#sessionId) return
    this.#sessionId = sessionId
    this.#update({ tokens: undefined })
  }

  #update(changes: ConversationUsage): void {
    this.#usage = { ...this.#usage, ...changes }
    this.#onChange(this.#usage)
  }
}
