import { flushMicrotasks } from './clock.js'
import { type Fields, toRecord } from './fields.js'
import type { SettingsSource } from './settings.js'

/** The SDK options that this package reads or extends. */
export type Options = SettingsSource & {
  cwd?: string
  executable?: string
  executableArgs?: string[]
  pathToClaudeCodeExecutable?: string
  spawnClaudeCodeProcess?: unknown
  resume?: string
  continue?: boolean
  sessionStore?: unknown
}
export type StartParameters = { options?: Options } | undefined
export type Start<Result> = (parameters: StartParameters) => Result

const CALLBACKS = ['canUseTool', 'onElicitation', 'onUserDialog']

/** Returns a copy of `original` with `changes`. Inherited and non-enumerable properties stay readable. */
export function overlay<Original extends object>(original: Original, changes: Fields): Original {
  return new Proxy({ ...original, ...changes } as Original, {
    get: (own, key) => Reflect.get(Object.hasOwn(own, key) ? own : original, key),
    has: (own, key) => key in own || key in original,
  })
}

export function overlayOptions(parameters: StartParameters, changes: Fields): StartParameters {
  return overlay(parameters ?? {}, { options: overlay(parameters?.options ?? {}, changes) })
}

function deferCallback(callback: unknown): unknown {
  if (typeof callback !== 'function') return callback
  return async (...parameters: unknown[]) => {
    await flushMicrotasks()
    return callback(...parameters)
  }
}

function deferMatcher(matcher: unknown): unknown {
  const { hooks } = toRecord(matcher)
  return Array.isArray(hooks) ? overlay(toRecord(matcher), { hooks: hooks.map(deferCallback) }) : matcher
}

/** Defers each callback until earlier messages have reached the consumer, which reading ahead delays by a few promises. */
export function orderCallbacks(parameters: StartParameters): StartParameters {
  const changes: Fields = {}
  for (const [name, value] of Object.entries(parameters?.options ?? {})) {
    if (value && CALLBACKS.includes(name)) changes[name] = deferCallback(value)
    if (!value || name !== 'hooks') continue
    const deferEntry = ([event, list]: [string, unknown]) => [
      event,
      Array.isArray(list) ? list.map(deferMatcher) : list,
    ]
    changes.hooks = Object.fromEntries(Object.entries(value).map(deferEntry))
  }
  return Object.keys(changes).length > 0 ? overlayOptions(parameters, changes) : parameters
}
