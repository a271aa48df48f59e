// The interceptor plugin. Its bundle is written, with CONFIG, into a private directory.
import { DISABLE_HINT, type PluginConfig, SESSION_PLUGIN_NAME } from '../protocol.js'
import type { Engine, FullEngine, Next, On, Step, StepStream } from './engine.js'
import { answerStep, Interceptor } from './interceptor.js'
import { isModelRequest } from './request-summary.js'
import { writeRunMarkers } from './run-markers.js'

declare const CONFIG: PluginConfig

const SUBAGENT_TOOLS = /^(Agent|Task|Workflow)$/
/** The prompt, Remote Control, and the program or editor that drives the session. */
const PERSON_ORIGINS = ['composer', 'bridge', 'sdk']
const UNSEEN_REQUEST =
  "an organization's guard hides requests from its plugin. Claude Code 2.1.335 or later, in a new session, can hold them"

const interceptor = new Interceptor(CONFIG)
/** Set once a request has gone out unseen. Every later prompt and tool call is refused with it. */
let failureMessage: string | undefined
let turnId: string | undefined
let isInTurn = false

/** The CLI lists a plugin's calls and variables by reading its source, so each is spelled out on `$`. */
function bindEngine($: FullEngine): Engine {
  const getters: Record<string, () => Promise<string | undefined>> = {
    API_TIMEOUT_MS: () => $.env.get('API_TIMEOUT_MS'),
    CLAUDE_CODE_MAX_RETRIES: () => $.env.get('CLAUDE_CODE_MAX_RETRIES'),
    AGENT_SDK_RATE_LIMITS_SCOPES: () => $.env.get('AGENT_SDK_RATE_LIMITS_SCOPES'),
  }
  const setters: Record<string, (value?: string) => Promise<unknown>> = {
    API_TIMEOUT_MS: (value) => $.env.set('API_TIMEOUT_MS', value),
    CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS: (value) => $.env.set('CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS', value),
    CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS: (value) => $.env.set('CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS', value),
  }
  return {
    plugin: { root: $.plugin.root },
    http: { fetch: (url, init) => $.http.fetch(url, init) },
    fs: { write: (path, text) => $.fs.write(path, text), exists: (path) => $.fs.exists(path) },
    process: {
      spawn: (command) => $.process.spawn(command),
      open: (command) => $.process.open(command),
      send: (input) => $.process.send(input),
      read: (input) => $.process.read(input),
    },
    session: { id: () => $.session.id(), usage: () => $.session.usage(), append: (row) => $.session.append(row) },
    settings: { read: () => $.settings.read() },
    clock: { after: (delayMs, callback) => $.clock.after(delayMs, callback) },
    env: { get: async (name) => getters[name]?.(), set: async (name, value) => setters[name]?.(value) },
    ui: { status: (text) => $.ui.status(text), log: (text) => $.ui.log(text) },
  }
}

/** Returns the sentence for the session. `run` reads it from a file, because a refused step looks like a success. */
async function reportFailure($: FullEngine, cause: string): Promise<string> {
  const hint = CONFIG.mode === 'session' && CONFIG.isInstalled ? ` ${DISABLE_HINT}` : ''
  const message = `The plan budget cannot be enforced: ${cause}.${hint}`
  if (CONFIG.mode === 'session') await writeRunMarkers(bindEngine($), message).catch(() => {})
  return message
}

const describeHostError = (message = 'no reason given'): string => `its host cannot be reached (${message})`

/** Call where a response is known to have arrived. */
async function detectUnseenRequest($: FullEngine): Promise<void> {
  // A plugin that was reloaded in the middle of a turn has missed its start.
  if (turnId !== undefined && !interceptor.hasDecided) failureMessage ??= await reportFailure($, UNSEEN_REQUEST)
}

async function* gateStep($: FullEngine, event: Step, next: Next<Step, StepStream>): StepStream {
  if (interceptor.seesRequests) return yield* next(event)
  return yield* interceptor.interceptStep(bindEngine($), event, () => next(event), next.signal)
}

async function* recoverStep($: FullEngine, event: Step, next: Next<Step, StepStream>): StepStream {
  return yield* next.called
    ? next(event)
    : answerStep(event, await reportFailure($, describeHostError(next.error?.message)))
}

/** Starts the session's host. Resolves with whether an organization's guard may be loaded. */
async function startSession($: FullEngine, isInteractive: boolean): Promise<boolean> {
  // A query of the library names its account to this session, and not to those in its tools.
  const claim = await $.env.get('AGENT_SDK_RATE_LIMITS_CLAIM')
  interceptor.isInteractive = isInteractive
  interceptor.host.hostOptions = {
    argv: isInteractive ? ['--interactive'] : [],
    env: { AGENT_SDK_RATE_LIMITS_CLAIM: claim ?? '' },
  }
  const command = {
    name: SESSION_PLUGIN_NAME,
    description: 'Show plan usage and the budget',
    argumentHint: '[continue]',
    immediate: true,
  }
  const [plugins] = await Promise.allSettled([
    $.state.get({ plugin: 'engine', key: 'plugins' }),
    interceptor.host.connect(bindEngine($)),
    writeRunMarkers(bindEngine($)),
    $.command.register(command),
    $.env.set('AGENT_SDK_RATE_LIMITS_LOADED', '1'),
    claim && $.env.set('AGENT_SDK_RATE_LIMITS_CLAIM', undefined),
  ])
  return (
    plugins.status === 'rejected' || (plugins.value.value?.some(({ name }) => name.includes('sec-default')) ?? true)
  )
}

export function register(on: On): void {
  on('session.start', async ($, event, next) => {
    if (
      CONFIG.mode === 'session' &&
      (await startSession($, event.isInteractive === true)) &&
      !CONFIG.registersStepEarly
    ) {
      // Every streamed chunk passes through this hook, so it is added only where nothing else sees requests.
      try {
        on('turn.step', gateStep).catch(recoverStep)
      } catch {
        // Before 2.1.335. If the guard is loaded, the first request shows that.
      }
    }
    return next(event)
  })

  on('turn.start', async ($, event, next) => {
    if (event.agentId === undefined) [turnId, isInTurn] = [event.turnId, true]
    await interceptor.prepare(bindEngine($), event.agentId === undefined).catch(() => {})
    return next(event)
  })

  on('http.fetch', async ($, event, next) => {
    if (next.origin.plugin !== 'engine' || !isModelRequest(event)) return next(event)
    return interceptor.interceptRequest(bindEngine($), event, () => next(event), next.signal)
  }).catch(async ($, event, next) =>
    next.called || !interceptor.host.failsClosed
      ? next(event)
      : { deny: await reportFailure($, describeHostError(next.error?.message)) },
  )

  on('telemetry.log', { to: 'collector', event: 'api_request' }, async ($, event, next) => {
    if (interceptor.seesRequests) await interceptor.reportEnd(bindEngine($), event)
    return next(event)
  })

  on('turn.complete', async ($, event, next) => {
    if (CONFIG.mode === 'session' && event.usage) await detectUnseenRequest($)
    if (event.agentId === undefined) isInTurn = false
    const message = { agent: event.agentId }
    if (CONFIG.mode === 'session') await interceptor.host.call(bindEngine($), 'complete', message).catch(() => {})
    else void interceptor.host.notify(bindEngine($), 'complete', message)
    return next(event)
  })

  if (CONFIG.mode !== 'session') return
  // The matcher takes every step. The CLI rejects a module that names one event twice without one.
  if (CONFIG.registersStepEarly) on('turn.step', { model: /^/ }, gateStep).catch(recoverStep)

  on('prompt.submit', async (_$, event, next) => (failureMessage ? { drop: failureMessage } : next(event)))

  on('tool.call', async ($, event, next) => {
    if (next.origin.plugin !== 'engine') return next(event)
    await detectUnseenRequest($)
    if (failureMessage) {
      await $.turn.abort({ turnId }).catch(() => {})
      return { deny: failureMessage }
    }
    const checkWrapUp = (startsSubagent: boolean): Promise<string | undefined> =>
      interceptor.checkWrapUp(bindEngine($), event.agentId, startsSubagent).catch(() => undefined)
    const denial = SUBAGENT_TOOLS.test(String(event.tool)) && (await checkWrapUp(true))
    if (denial) return { deny: denial }
    const result = await next(event)
    await checkWrapUp(false)
    return result
  })

  on('command.run', async ($, event, next) => {
    // A command can make a request without a turn, as /compact does.
    const prepared = interceptor.prepare(bindEngine($), false)
    if (event.command !== SESSION_PLUGIN_NAME) return prepared.catch(() => {}).then(() => next(event))
    const message = { args: event.args, isFromPerson: PERSON_ORIGINS.includes(event.origin?.kind ?? '') }
    const { text } = await prepared
      .then(() => interceptor.host.call(bindEngine($), 'command', message))
      .catch(async (error: Error) => ({ text: await reportFailure($, describeHostError(error.message)) }))
    // The terminal shows a command's own output only when the turn has ended, and a paused one does not end.
    if (!interceptor.isInteractive || !isInTurn) return { text, isTextDisplayOnly: true }
    for (const line of text.split('\n')) $.ui.log(line)
    return {}
  })
}
