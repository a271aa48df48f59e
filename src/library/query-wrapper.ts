// Wraps one call of query(), startup() or prewarm(), according to its options.

import { resolve } from 'node:path'
import { SdkHooksAdapter } from '../adapters/sdk-hooks/adapter.js'
import { CliActivity } from '../adapters/sdk-hooks/cli-activity.js'
import { CliControls } from '../adapters/sdk-hooks/cli-controls.js'
import { addHookOptions, getEnvironment, STATE_EVENTS_VARIABLE } from '../adapters/sdk-hooks/hook-options.js'
import { PromptQueue } from '../adapters/sdk-hooks/prompt-queue.js'
import { Run } from '../adapters/sdk-hooks/run.js'
import { createWatchdog } from '../adapters/sdk-hooks/watchdog.js'
import { getDefaultLabel } from '../estimate/attribution.js'
import { toRecord } from '../sdk/fields.js'
import { orderCallbacks, overlayOptions, type Start, type StartParameters } from '../sdk/options.js'
import { addInertUsage, addRateLimits, INERT_USAGE, instrumentQuery, type Query } from '../sdk/query.js'
import { readSettings } from '../sdk/settings.js'
import { ManagedSession, type ManagedSessionOptions } from './managed-session.js'
import { parseQueryOptions } from './query-options.js'
import { type PluginSharing, planPluginSharing } from './session-plugins.js'
import type { SdkTraits } from './stock-sdk.js'

export type QueryWrapper = {
  launch<Result>(start: Start<Result>): Result
  /** Returns the instrumented query from `openStock`, which takes the prompt. */
  open(prompt: unknown, openStock: (prompt: unknown) => unknown): unknown
}

const INERT_LIBRARY_USAGE = {
  ...INERT_USAGE,
  current: () => ({ ...INERT_USAGE.current(), runUsage: {} }),
  setBudget() {},
}

/** Returns a controller for the SDK that follows the caller's once `beforeAbort` has run. The caller's follows it too. */
function chainAbortController(userController: AbortController, beforeAbort: () => void) {
  const controller = new AbortController()
  const forwardAbort = (): void => {
    beforeAbort()
    controller.abort(userController.signal.reason)
  }
  if (userController.signal.aborted) forwardAbort()
  userController.signal.addEventListener('abort', forwardAbort)
  controller.signal.addEventListener('abort', () => userController.abort(controller.signal.reason))
  return { controller, disconnect: () => userController.signal.removeEventListener('abort', forwardAbort) }
}

function createBudgetWrapper(parameters: StartParameters, sessionOptions: ManagedSessionOptions): QueryWrapper {
  const { traits, activity } = sessionOptions
  if (!traits.hasHooks)
    throw new Error('A budget needs @anthropic-ai/claude-agent-sdk 0.2.118 or later, for its PostToolBatch hook.')
  let session: ManagedSession | undefined
  const options = toRecord(parameters?.options)
  const gated = addHookOptions(parameters, async (call) => session?.hooks?.handleHook(call) ?? { continue: false })
  const abort = options.abortController
    ? chainAbortController(options.abortController as AbortController, () => session?.hooks?.halt())
    : undefined
  let watchdogError: string | undefined
  const watchdog = createWatchdog(
    () => session?.interceptor?.directory,
    ({ message }) => {
      watchdogError = `the process that would end the CLI after its host could not start (${message})`
      session?.controller.fail(watchdogError)
    },
  )
  const onFinish = (): void => {
    watchdog.stop()
    abort?.disconnect()
  }

  return {
    launch(start) {
      const launched = orderCallbacks(overlayOptions(gated, { abortController: abort?.controller }))
      try {
        return watchdog.guard(() => traits.observer.launch(launched, start))
      } catch (error) {
        onFinish()
        throw error
      }
    },
    open(prompt, openStock) {
      let controls: CliControls | undefined
      const prompts = new PromptQueue(activity, () => controls)
      const query = openStock(prompts) as Query & { close(): void }
      const filterOptions = {
        showsStateEvents: Boolean(getEnvironment(parameters)[STATE_EVENTS_VARIABLE]),
        mergesOpeningResult: traits.mergesOpeningResult && typeof prompt === 'string',
      }
      try {
        const queryControls = new CliControls(query)
        controls = queryControls
        const createHooksAdapter: ManagedSessionOptions['createHooksAdapter'] = (stockQuery, parts) =>
          new SdkHooksAdapter(
            stockQuery,
            new Run(parts, queryControls, prompts, options.maxTurns as number | undefined),
            filterOptions,
          )
        instrumentQuery(query, (link) => {
          session = new ManagedSession(link, { ...sessionOptions, createHooksAdapter, onFinish })
          return session
        })
      } catch (cause) {
        onFinish()
        query.close()
        throw new Error('The budget cannot be enforced: this SDK returned a query of an unknown kind.', { cause })
      }
      if (watchdogError) session?.controller.fail(watchdogError)
      void session?.hooks?.feed(prompt)
      return query
    },
  }
}

/** @throws For an invalid option, before any process starts. */
export function createQueryWrapper(userParameters: StartParameters, traits: SdkTraits): QueryWrapper {
  const userOptions = userParameters?.options
  const queryOptions = parseQueryOptions(userOptions?.rateLimits)
  const settings = readSettings(userOptions)
  // A patch beneath the library must not see the library's options.
  const parameters = overlayOptions(userParameters, { rateLimits: undefined })
  if (settings.isOff && !queryOptions.budget) {
    return {
      launch: (start) => start(parameters),
      open: (prompt, openStock) => addInertUsage(openStock(prompt), { ...INERT_LIBRARY_USAGE }),
    }
  }
  const needsHeaders = Boolean(queryOptions.account || queryOptions.budget || settings.modelWindows)
  // A CLI that the caller spawns can be on another machine.
  const loadsInterceptor = needsHeaders && traits.hasInterceptor && !userOptions?.spawnClaudeCodeProcess
  const { cwd, settingSources } = toRecord(userOptions)
  const env = getEnvironment(parameters)
  const sharing: PluginSharing = needsHeaders
    ? planPluginSharing(queryOptions, env, settingSources)
    : { isShared: false, isObserver: false }
  const launched = sharing.variables
    ? overlayOptions(parameters, { env: { ...env, ...sharing.variables } })
    : parameters
  const label = queryOptions.label ?? getDefaultLabel(resolve(typeof cwd === 'string' ? cwd : '.'))
  const sessionOptions = {
    ...queryOptions,
    label,
    settings,
    traits,
    loadsInterceptor,
    sharing,
    activity: new CliActivity(),
  }
  if (queryOptions.budget) return createBudgetWrapper(launched, sessionOptions)
  return {
    launch: (start) => traits.observer.launch(orderCallbacks(launched), start),
    open: (prompt, openStock) => addRateLimits(openStock(prompt), (link) => new ManagedSession(link, sessionOptions)),
  }
}
