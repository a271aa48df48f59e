// Predicts a request's tokens: the prompt from its size and its conversation, and the rest from the account's history.
import { getModelFamily } from '../usage/models.js'
import { CLASS_WEIGHTS, type Cost, type PredictedCost, type TokenCounts, toCost } from './cost.js'
import { MARGIN_DEVIATIONS } from './model.js'

export type RequestShape = {
  model?: string
  /** The subagent that sends the request. Absent on the main thread. */
  agent?: string
  /** Equal for requests that continue each other. Without it, the request continues its agent's last conversation. */
  conversation?: string
  /** The estimated size of the whole prompt. */
  promptTokens?: number
  /** Without `promptTokens`: what the request adds to its conversation, besides the last response. */
  addedTokens?: number
  cacheLifetimeMs?: number
}

/** The mean and the mean square of a quantity. */
type RunningMoments = readonly [mean: number, meanSquare: number]

/** What an account's requests have used beyond their predicted prompts. `extraInput` is per token of the prompt. */
export type RequestHistory = { count: number; output: RunningMoments; extraInput: RunningMoments }

/** `prompt` is the part that follows from the request itself. */
export type Prediction = { cost: PredictedCost; prompt: Pick<TokenCounts, 'cacheRead' | 'cacheWrite'> }

type Conversation = Pick<RequestShape, 'agent' | 'conversation' | 'promptTokens'> & {
  model: string
  tokens: TokenCounts
  extraInput: number
  expiresAtMs: number
}

export const BYTES_PER_TOKEN = 4
/** The system prompt and tools of a new session. */
const FIRST_REQUEST_TOKENS = 20_000
/** An account's first request is predicted as a typical one: published output is about 500 tokens, with a long tail. */
export const PRIOR_HISTORY: RequestHistory = { count: 1, output: [500, 2000 ** 2], extraInput: [0, 0] }
/** Long enough to include the one request in a hundred that is twenty times the median. */
const HISTORY_LENGTH = 200
export const CACHE_LIFETIMES_MS = { short: 300_000, long: 3_600_000 }
/** A model generates up to about 100 tokens a second. */
const [OUTPUT_TOKENS_PER_MS, MAX_OUTPUT_TOKENS] = [0.1, 128_000]
/** Relative to the output so far. In the published quantiles, the 99.9th percentile is 57 times the median. */
const REMAINING_OUTPUT_DEVIATION = 4
const MAX_CONVERSATION_COUNT = 64

const countPromptTokens = ({ input, cacheRead, cacheWrite }: TokenCounts): number => input + cacheRead + cacheWrite
const getDeviation = ([mean, meanSquare]: RunningMoments): number => Math.sqrt(Math.max(meanSquare - mean ** 2, 0))

/** From a cache miss or a wrong size. Never negative, so that a request that was cheaper than predicted lowers no other prediction. */
function countExtraInput(predicted: Prediction['prompt'], tokens: TokenCounts): number {
  const weigh = ({ input = 0, cacheRead = 0, cacheWrite = 0 }: Partial<TokenCounts>): number =>
    input + cacheRead * CLASS_WEIGHTS.cacheRead + cacheWrite * CLASS_WEIGHTS.cacheWrite
  return Math.max(weigh(tokens) - weigh(predicted), 0) / (countPromptTokens(tokens) || 1)
}

export function addToHistory(history: RequestHistory, { prompt }: Prediction, tokens: TokenCounts): RequestHistory {
  const count = Math.min(history.count + 1, HISTORY_LENGTH)
  const add = ([mean, meanSquare]: RunningMoments, value: number): RunningMoments => [
    mean + (value - mean) / count,
    meanSquare + (value ** 2 - meanSquare) / count,
  ]
  const extraInput = add(history.extraInput, countExtraInput(prompt, tokens))
  return { count, output: add(history.output, tokens.output), extraInput }
}

/**
 * Returns the cost of a request that has been in flight for `elapsedMs`. Output has a Pareto tail, so what is still to
 * come scales with what has been generated, up to the most that a response can have.
 */
export function extendPrediction<Predicted extends Cost & Partial<PredictedCost>>(
  cost: Predicted,
  elapsedMs: number,
): Predicted {
  const tokens = Math.min(elapsedMs * OUTPUT_TOKENS_PER_MS, MAX_OUTPUT_TOKENS)
  const deviationTokens = Math.min(
    REMAINING_OUTPUT_DEVIATION * tokens,
    (MAX_OUTPUT_TOKENS - tokens) / MARGIN_DEVIATIONS,
  )
  const weigh = (output: number): number => toCost(cost.model, { output }).output
  return {
    ...cost,
    output: cost.output + weigh(tokens),
    outputDeviation: (cost.outputDeviation ?? 0) + weigh(deviationTokens),
  }
}

/** Remembers one session's conversations, to tell which part of a prompt is cached. */
export class CostPredictor {
  #conversations: Conversation[] = []

  predict(request: RequestShape, history: RequestHistory, nowMs: number): Prediction {
    const previous = this.#findConversation(request)
    const model = request.model ?? previous?.model ?? ''
    const prompt = predictPrompt(request, previous)
    // A prompt that has shrunk was rewritten.
    const isCached =
      previous &&
      previous.expiresAtMs > nowMs &&
      getModelFamily(previous.model) === getModelFamily(model) &&
      prompt.added >= 0
    const cached = isCached
      ? { cacheRead: prompt.known, cacheWrite: prompt.added }
      : { cacheRead: 0, cacheWrite: Math.max(prompt.known + prompt.added, request.promptTokens ?? 0) }
    // Cache misses and long responses tend to repeat within a conversation.
    const blend = ([mean]: RunningMoments, last = 0): number => Math.max(mean, (mean + last) / 2)
    const size = cached.cacheRead + cached.cacheWrite
    const [input, output] = [
      size * blend(history.extraInput, previous?.extraInput),
      blend(history.output, previous?.tokens.output),
    ]
    const deviations = toCost(model, {
      input: size * getDeviation(history.extraInput),
      output: getDeviation(history.output),
    })
    const cost = toCost(model, { ...cached, input, output })
    return { prompt: cached, cost: { ...cost, inputDeviation: deviations.input, outputDeviation: deviations.output } }
  }

  /** Records that `request`, which began at `startedAtMs`, was served, and so is cached. */
  record(
    request: RequestShape & { model: string },
    { prompt }: Prediction,
    tokens: TokenCounts,
    startedAtMs: number,
  ): void {
    const { agent, conversation, promptTokens, model } = request
    const { cacheLifetimeMs = CACHE_LIFETIMES_MS[agent === undefined ? 'long' : 'short'] } = request
    if (cacheLifetimeMs === 0) return
    const previous = this.#findConversation(request)
    const [extraInput, expiresAtMs] = [countExtraInput(prompt, tokens), startedAtMs + cacheLifetimeMs]
    this.#conversations = [
      ...this.#conversations.filter((other) => other !== previous).slice(1 - MAX_CONVERSATION_COUNT),
      { agent, conversation, promptTokens, model, tokens, extraInput, expiresAtMs },
    ]
  }

  /** Call when the agent's conversation is compacted or cleared. */
  forget(agent: string | undefined): void {
    this.#conversations = this.#conversations.filter((other) => other.agent !== agent)
  }

  #findConversation({ agent, conversation }: RequestShape): Conversation | undefined {
    return this.#conversations.findLast((other) =>
      conversation === undefined ? other.agent === agent : other.conversation === conversation,
    )
  }
}

/** Splits a prompt into the tokens that its conversation's last request had, as reported, and those that it adds. */
function predictPrompt({ promptTokens, addedTokens = 0 }: RequestShape, previous: Conversation | undefined) {
  if (!previous) return { known: 0, added: promptTokens ?? FIRST_REQUEST_TOKENS + addedTokens }
  const known = countPromptTokens(previous.tokens)
  const added =
    promptTokens === undefined ? previous.tokens.output + addedTokens : promptTokens - (previous.promptTokens ?? known)
  return { known, added }
}
