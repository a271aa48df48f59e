// The SDK options that put a hook in front of each request that the CLI lets a host hold.
import { MAX_HOLD_MS } from '../../budget/wait-allowance.js'
import { type Fields, toRecord } from '../../sdk/fields.js'
import { overlay, overlayOptions, type StartParameters } from '../../sdk/options.js'

/** `userOutputs` resolves with the outputs of the caller's own hooks for the same event. */
export type HookCall = { input: Fields; signal: AbortSignal | undefined; userOutputs: Promise<Fields[]> }
export type HookHandler = (call: HookCall) => Promise<Fields>
type Callback = (input: Fields, toolUseId: unknown, context?: { signal?: AbortSignal }) => Promise<unknown>

const GATED_EVENTS = [
  'UserPromptSubmit',
  'PostToolBatch',
  'PreToolUse',
  'SubagentStart',
  'PreCompact',
  'PostCompact',
  'Stop',
  'SubagentStop',
]

export const STATE_EVENTS_VARIABLE = 'CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS'

/** Without these, the CLI ends a background subagent or closes its input after ten minutes of a wait. */
export const WAIT_ENVIRONMENT = {
  CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS: '0',
  CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS: String(MAX_HOLD_MS),
}
// Set under `stop` too, because `setBudget` can change it to `wait`.
const ENVIRONMENT = {
  ...WAIT_ENVIRONMENT,
  [STATE_EVENTS_VARIABLE]: '1',
  // A session's title is a model request that no hook precedes.
  CLAUDE_CODE_DISABLE_TERMINAL_TITLE: '1',
}
/** Options that cause requests that no hook precedes. */
const UNGATED_OPTIONS = ['promptSuggestions', 'agentProgressSummaries']

const getCallKey = ({ hook_event_name: event, agent_id: agent, tool_use_id: tool }: Fields): string =>
  `${event} ${agent} ${tool}`

export const getEnvironment = (parameters: StartParameters): NodeJS.ProcessEnv =>
  parameters?.options?.env ?? process.env

export const isEnabled = (variable: string | undefined): boolean => /^(1|true|yes|on)$/i.test(variable?.trim() ?? '')

/** The caller's hooks run concurrently with the budget's, and the request begins after the slowest. So the budget's decides last. */
function addHooks(userHooks: Fields, handleHook: HookHandler): Fields {
  const running = new Map<string, Promise<unknown>[]>()
  const observeHook =
    (hook: Callback): Callback =>
    (input, toolUseId, context) => {
      const output = (async () => hook(input, toolUseId, context))()
      const aborted = new Promise((resolve) => context?.signal?.addEventListener('abort', resolve, { once: true }))
      const key = getCallKey(input)
      running.set(key, [...(running.get(key) ?? []), Promise.race([output, aborted]).catch(() => {})])
      return output
    }
  const budgetHook: Callback = (input, _toolUseId, context) => {
    const userOutputs = Promise.all(running.get(getCallKey(input)) ?? []).then((outputs) => outputs.map(toRecord))
    running.delete(getCallKey(input))
    return handleHook({ input, signal: context?.signal, userOutputs })
  }
  const getMatchers = (event: string) => (userHooks[event] ?? []) as { hooks: Callback[] }[]
  const ownMatcher = { hooks: [budgetHook], timeout: MAX_HOLD_MS / 1000 }
  const gated = GATED_EVENTS.map((event) => {
    const matchers = getMatchers(event).map((matcher) => overlay(matcher, { hooks: matcher.hooks.map(observeHook) }))
    return [event, [...matchers, ownMatcher]]
  })
  const PostToolUse = [...getMatchers('PostToolUse'), { ...ownMatcher, matcher: '^(Agent|Task)$' }]
  return { ...userHooks, ...Object.fromEntries(gated), PostToolUse }
}

/** @throws {TypeError} For an option under which hooks cannot hold every request. */
export function addHookOptions(parameters: StartParameters, handleHook: HookHandler): StartParameters {
  const options = toRecord(parameters?.options)
  const env = getEnvironment(parameters)
  const ungated = UNGATED_OPTIONS.find((name) => options[name])
  if (ungated) throw new TypeError(`A budget cannot hold the requests that ${ungated} makes. Turn that option off.`)
  if ('bare' in toRecord(options.extraArgs) || isEnabled(env.CLAUDE_CODE_SIMPLE)) {
    throw new TypeError('A budget cannot be enforced with --bare or CLAUDE_CODE_SIMPLE, under which no hook runs.')
  }
  return overlayOptions(parameters, {
    hooks: addHooks(toRecord(options.hooks), handleHook),
    env: { ...env, ...ENVIRONMENT },
  })
}
