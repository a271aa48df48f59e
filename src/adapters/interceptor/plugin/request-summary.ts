import type { AdmissionRequest } from '../../../budget/admission.js'
import { BYTES_PER_TOKEN, CACHE_LIFETIMES_MS } from '../../../estimate/predictor.js'
import type { HttpRequest } from './engine.js'
import { countMediaTokens } from './media-tokens.js'

type Block = {
  type?: string
  text?: string
  signature?: string
  content?: unknown
  source?: { data?: unknown }
  cache_control?: { ttl?: string }
}
type Body = {
  model?: string
  speed?: string
  system?: unknown
  tools?: unknown
  messages?: { role?: string; content?: unknown }[]
}

const MESSAGES_URL = /\/v1\/messages(\?|$)/
const PROVIDER_URL = /\/invoke(-with-response-stream)?(\?|$)|:(streamR|r)awPredict(\?|$)/

function findOtherPayer({ url, init }: HttpRequest): string | undefined {
  if (!MESSAGES_URL.test(url)) return 'another provider'
  if (init?.headers?.['x-api-key'] !== undefined) return 'an API key'
  return init?.headers?.['anthropic-beta']?.includes('oauth') ? undefined : 'a token that is not a plan login'
}

export const isModelRequest = ({ url }: HttpRequest): boolean =>
  MESSAGES_URL.test(url) || (PROVIDER_URL.test(url) && !url.includes('count-tokens'))

/** Returns the blocks of `content`, and those inside them. */
function listBlocks(content: unknown): Block[] {
  if (typeof content === 'string') return [{ text: content }]
  return Array.isArray(content) ? content.flatMap((block: Block) => [block, ...listBlocks(block.content)]) : []
}

/** FNV-1a. */
function hashUrl(url: string): string {
  let hash = 0x811c9dc5
  for (let index = 0; index < url.length; index++) hash = Math.imul(hash ^ url.charCodeAt(index), 0x01000193)
  return (hash >>> 0).toString(36)
}

const MAX_CONVERSATION_COUNT = 64
/** Least recently used first. A loop over a large prompt's characters would be slow in the plugin's engine. */
const conversationIds = new Map<string, string>()

function getConversationId(openingTexts: readonly string[]): string {
  const key = openingTexts.join('\n')
  const id = conversationIds.get(key) ?? Math.random().toString(36).slice(2)
  conversationIds.delete(key)
  conversationIds.set(key, id)
  const [oldestKey = ''] = conversationIds.keys()
  if (conversationIds.size > MAX_CONVERSATION_COUNT) conversationIds.delete(oldestKey)
  return id
}

/** Media and signatures are far larger in bytes than in tokens. */
function countPromptTokens(bodyLength: number, blocks: readonly Block[]): number {
  let tokens = bodyLength / BYTES_PER_TOKEN
  for (const { type, source, signature = '' } of blocks) {
    const { type: encoding, data = '' } = (source ?? {}) as { type?: string; data?: string }
    const isMedia = (type === 'image' || type === 'document') && encoding !== 'text' && encoding !== 'content'
    if (isMedia) tokens += countMediaTokens(type, data) - data.length / BYTES_PER_TOKEN
    tokens -= signature.length / BYTES_PER_TOKEN
  }
  return Math.round(tokens)
}

/** Returns all that leaves the CLI of a request. */
export function summarizeRequest(request: HttpRequest): AdmissionRequest {
  const text = typeof request.init?.body === 'string' ? request.init.body : '{}'
  const { model = '', speed, system, tools, messages = [] }: Body = JSON.parse(text)
  const blocks = messages.flatMap(({ content }) => listBlocks(content))
  const firstResponseIndex = messages.findIndex(({ role }) => role === 'assistant')
  const opening = messages.slice(0, firstResponseIndex === -1 ? undefined : firstResponseIndex)
  const openingTexts = opening
    .flatMap(({ content }) => listBlocks(content))
    .map((block) => block.text ?? String(block.source?.data ?? ''))
  const cacheControl = [...listBlocks(system), ...blocks].findLast((block) => block.cache_control)?.cache_control
  const otherPayer = findOtherPayer(request)
  return {
    model,
    isFast: speed === 'fast',
    agent: request.init?.headers?.['x-claude-code-agent-id'],
    // The tools come first in the cached prefix.
    conversation: getConversationId([
      ...listBlocks(tools).map((tool) => String((tool as { name?: string }).name)),
      ...openingTexts,
    ]),
    promptTokens: countPromptTokens(text.length, blocks),
    cacheLifetimeMs: cacheControl ? CACHE_LIFETIMES_MS[cacheControl.ttl === '1h' ? 'long' : 'short'] : 0,
    ...(otherPayer && { otherPayer, endpoint: hashUrl(request.url) }),
  }
}
