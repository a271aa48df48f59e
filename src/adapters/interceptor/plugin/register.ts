// The interceptor plugin. The host writes its bundle, with CONFIG, into a private directory.
import type { PluginConfig } from '../protocol.js'
import type { Engine, On } from './engine.js'
import { answerStep, Interceptor } from './interceptor.js'
import { MAIN_THREAD } from './open-requests.js'
import { isModelRequest } from './request-summary.js'

declare const CONFIG: PluginConfig

const describeFailure = (message = 'no reason given'): string =>
  `The plan budget cannot be enforced: its host cannot be reached (${message}).`

/** The CLI lists a plugin's calls by reading its source, so each is spelled out on `$`. */
function bindEngine($: Engine): Engine {
  return {
    http: { fetch: (url, init) => $.http.fetch(url, init) },
    fs: { write: (path, text) => $.fs.write(path, text) },
    session: { usage: () => $.session.usage() },
    settings: { read: () => $.settings.read() },
    clock: { after: (delayMs, callback) => $.clock.after(delayMs, callback) },
    env: { get: () => $.env.get('API_TIMEOUT_MS'), set: (_name, value) => $.env.set('API_TIMEOUT_MS', value) },
    ui: { status: (text) => $.ui.status(text) },
  }
}

export function register(on: On): void {
  const interceptor = new Interceptor(CONFIG)

  on('session.start', (_$, event, next) => {
    interceptor.isInteractive = event.isInteractive === true
    return next(event)
  })

  // An organization's guard withholds this event too, and it comes before the first request.
  on('classic.UserPromptSubmit', (_$, event, next) => {
    interceptor.seesRequests = true
    return next(event)
  })

  on('turn.start', async ($, event, next) => {
    if (event.agentId === undefined) await interceptor.connect(bindEngine($)).catch(() => {})
    return next(event)
  })

  on('http.fetch', async ($, event, next) => {
    if (next.origin.plugin !== 'engine' || !isModelRequest(event)) return next(event)
    return interceptor.interceptRequest(bindEngine($), event, () => next(event), next.signal)
  }).catch(async (_$, event, next) =>
    next.called || !interceptor.host.failsClosed ? next(event) : { deny: describeFailure(next.error?.message) },
  )

  on('tool.call', (_$, event, next) => {
    interceptor.requests.recordToolStart(event.agentId ?? MAIN_THREAD)
    return next(event)
  })

  on('turn.complete', async ($, event, next) => {
    const agent = event.agentId ?? MAIN_THREAD
    await interceptor.requests.settle(bindEngine($), (open) => (open.agent ?? MAIN_THREAD) === agent).catch(() => {})
    return next(event)
  })

  // Every streamed chunk passes through this hook, so a query, which has the SDK hooks to fall back on, omits it.
  if (CONFIG.mode === 'command') {
    on('turn.step', async function* ($, event, next) {
      if (interceptor.seesRequests) return yield* next(event)
      return yield* interceptor.interceptStep(bindEngine($), event, () => next(event), next.signal)
    }).catch(async function* ($, event, next) {
      if (!next.called) await interceptor.host.recordUnreachable(bindEngine($))
      return yield* next.called ? next(event) : answerStep(event, describeFailure(next.error?.message))
    })
  }
}
