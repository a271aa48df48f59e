import { setTimeout as sleep } from 'node:timers/promises'
import { HttpResponse, http, type RequestHandler } from 'msw'
import type { ScriptedResponse } from '../fixture/schema.js'
import type { Exchange } from './exchange.js'
import { countTokens, createMessage, streamMessageEvents } from './message-stream.js'
import type { Script } from './script.js'

type MessagesRequest = { model?: string; speed?: string; stream?: boolean; tools?: unknown[]; messages?: unknown[] }

/** Long enough after a reset for every client's expiry timer to have fired. */
export const PAST_RESET_MS = 250

const ERROR_TYPES: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  429: 'rate_limit_error',
  529: 'overloaded_error',
}

function createApiError(
  status: number,
  message: string,
  headers: Record<string, string> = {},
  details?: object,
): Response {
  return HttpResponse.json(
    { type: 'error', error: { type: ERROR_TYPES[status] ?? 'api_error', message, details } },
    { status, headers },
  )
}

function toByteStream(events: AsyncGenerator<string>): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder()
  return new ReadableStream({
    async pull(controller) {
      // A hold rejects only when the client has disconnected.
      const next = await events.next().catch(() => undefined)
      if (next?.done === false) controller.enqueue(encoder.encode(next.value))
      else controller.close()
    },
  })
}

function createResponse(
  body: MessagesRequest,
  { response, headers }: { response: ScriptedResponse; headers: Record<string, string> },
  hold: () => Promise<void>,
): Response | Promise<Response> {
  const { status = 200 } = response
  const model = response.model ?? body.model ?? 'mock'
  if (status !== 200)
    return hold().then(() =>
      createApiError(status, response.text ?? 'Refused by the fixture.', headers, response.errorDetails),
    )
  if (!body.stream) return hold().then(() => HttpResponse.json(createMessage(response, model), { headers }))
  return new HttpResponse(toByteStream(streamMessageEvents(response, model, hold)), {
    headers: { ...headers, 'content-type': 'text/event-stream' },
  })
}

/** The mocked API. With `isPaced`, a step's responses wait until the driver reaches that step. */
export function createHandlers(
  script: Script,
  record: (exchange: Exchange) => void,
  isPaced: boolean,
): RequestHandler[] {
  const describeArrival = (request: Request): Pick<Exchange, 'request' | 'atMs'> => ({
    request: `${request.method} ${new URL(request.url).pathname}`,
    atMs: Date.now(),
  })
  let requestCount = 0
  /** Charges the simulated account, if there is one, and records the exchange. */
  const serveResponse = (
    exchange: Omit<Exchange, 'status' | 'headers'>,
    response: ScriptedResponse,
    body: MessagesRequest,
  ) => {
    const request = {
      model: response.model ?? body.model,
      isFast: body.speed === 'fast',
      tokens: countTokens(response),
      stepsBack: response.stepsBack,
    }
    const charge = (response.status ?? 200) === 200 ? script.account?.charge(request) : undefined
    const status = charge?.status ?? response.status ?? 200
    const headers = script.resolveHeaders(response, charge?.unified)
    // The CLI names a response by this header when it reports the response's end.
    const sentHeaders = { 'request-id': `req_${++requestCount}`, ...headers }
    record({ ...exchange, status, headers, ...(charge && { isPaid: charge.isPaid, usedPercent: charge.usedPercent }) })
    return { response: { ...response, status }, headers: sentHeaders, finish: () => charge?.finish() }
  }

  return [
    http.post('*/v1/messages', async ({ request }) => {
      const { signal } = request
      const arrived = describeArrival(request)
      const body = (await request.json().catch(() => null)) as MessagesRequest | null
      if (!Array.isArray(body?.messages)) return createApiError(400, 'The body must be JSON with a "messages" array.')

      if (request.headers.get('x-app')?.startsWith('cli') && !body.tools?.length) {
        const side = serveResponse({ ...arrived, kind: 'side' }, {}, body)
        return createResponse(body, side, async () => side.finish())
      }
      const entry = script.findResponse(body.messages)
      if (!entry) {
        record({ ...arrived, kind: 'unscripted', status: 400, headers: {} })
        return createApiError(400, 'The fixture has no response left for this request.')
      }

      const { step, response } = entry
      if (isPaced) await script.waitForMilestone(`step ${step}`, signal)
      if (response.startAfter) await script.waitForMilestone(`started ${response.startAfter}`, signal)
      if (response.delayMs) await sleep(response.delayMs, undefined, { signal })
      const served = serveResponse({ ...arrived, kind: 'scripted', step, agent: response.agent }, response, body)
      signal.addEventListener('abort', served.finish)
      script.markMilestone(`started ${response.name}`)

      return createResponse(body, served, async () => {
        if (response.holdMs) await sleep(response.holdMs, undefined, { signal })
        if (response.finishAfter) await script.waitForMilestone(`ended ${response.finishAfter}`, signal)
        if (response.holdUntil) {
          await sleep(script.timeline.resolveTime(response.holdUntil) + PAST_RESET_MS - Date.now(), undefined, {
            signal,
          })
        }
        served.finish()
        script.markMilestone(`ended ${response.name}`)
      })
    }),

    http.get('*/api/oauth/usage', async ({ request }) => {
      const usage = script.takeUsageResponse() ?? { status: 404 }
      const { status = 200 } = usage
      const headers = script.resolveHeaders(usage)
      record({ ...describeArrival(request), kind: 'usage', status, headers })
      if (usage.delayMs) await sleep(usage.delayMs, undefined, { signal: request.signal })
      if (status !== 200) return createApiError(status, 'Refused by the fixture.', headers)
      return new HttpResponse(script.serializeBody(usage), {
        headers: { ...headers, 'content-type': 'application/json' },
      })
    }),

    // An interactive session checks its connection, and a Team login loads its organization's policy.
    http.get(/\/(api|v1\/oauth)\/hello$/, () => HttpResponse.json({})),
    http.get('*/api/claude_code/policy_limits', () =>
      script.hasPolicy ? HttpResponse.json({ restrictions: {} }) : undefined,
    ),

    http.all('*', ({ request }) => {
      record({ ...describeArrival(request), kind: 'unknown', status: 404, headers: {} })
      return createApiError(404, 'The mock does not serve this path.')
    }),
  ]
}
