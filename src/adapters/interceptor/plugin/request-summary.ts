import type { RequestSummary } from '../protocol.js'
import type { HttpRequest } from './engine.js'
import { MAIN_THREAD } from './open-requests.js'

const MESSAGES_URL = /\/v1\/messages(\?|$)/
const PROVIDER_URL = /\/invoke(-with-response-stream)?(\?|$)|:(streamR|r)awPredict(\?|$)/
/** Images and signatures are far larger in bytes than in tokens. */
const BASE64_VALUE = /"(?:data|signature)":"[A-Za-z0-9+/=]{256,}"/g

function findOtherPayer({ url, init }: HttpRequest): string | undefined {
  if (!MESSAGES_URL.test(url)) return 'another provider'
  if (init?.headers?.['x-api-key'] !== undefined) return 'an API key'
  return init?.headers?.['anthropic-beta']?.includes('oauth') ? undefined : 'a token that is not a plan login'
}

export const isModelRequest = ({ url }: HttpRequest): boolean =>
  MESSAGES_URL.test(url) || (PROVIDER_URL.test(url) && !url.includes('count-tokens'))

/** `summary` is all that leaves the CLI. `agent` is undefined for a side request. */
export function summarizeRequest(request: HttpRequest): { summary: RequestSummary; agent: string | undefined } {
  const text = typeof request.init?.body === 'string' ? request.init.body : '{}'
  const { model = '', speed, tools } = JSON.parse(text)
  let sizeBytes = text.length
  for (const [value] of text.matchAll(BASE64_VALUE)) sizeBytes -= value.length
  const agent = tools?.length > 1 ? (request.init?.headers?.['x-claude-code-agent-id'] ?? MAIN_THREAD) : undefined
  return { summary: { model, isFast: speed === 'fast', sizeBytes, otherPayer: findOtherPayer(request) }, agent }
}
