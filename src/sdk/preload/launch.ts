import { type Options, overlayOptions, type Start, type StartParameters } from '../options.js'
import { type GetPreloadPath, locatePreload } from './locate.js'

function prependPreloadFlag(path: string, bunOptions: string | undefined): string {
  // Bun takes backslash escapes here. A quoted path silently fails to load.
  const flag = `--preload ${path.replace(/[ \t\n\r\v\f'"]/g, '\\$&')}`
  return bunOptions === undefined ? flag : `${flag} ${bunOptions}`
}

/** Starts the SDK's own CLI with the preload, and any other CLI unchanged. */
export function launchWithPreload<Result>(
  parameters: StartParameters,
  start: Start<Result>,
  getPath: GetPreloadPath,
  anchor: string,
): Result {
  // The SDK reads only own, enumerable options.
  const options: Options = { ...parameters?.options }
  const isOtherCli = options.spawnClaudeCodeProcess || options.executable === 'deno'
  const preload = !isOtherCli && locatePreload(options.pathToClaudeCodeExecutable, options.cwd, getPath, anchor)
  if (!preload) return start(parameters)

  const { path, isNativeCli } = preload
  const executableArgs = [...(options.executableArgs ?? []), '--require', path]
  if (!isNativeCli) return start(overlayOptions(parameters, { executableArgs }))
  // With a session store, the SDK reads the environment only after it has loaded the session.
  const env = options.env ?? (options.sessionStore && (options.resume || options.continue) ? process.env : undefined)
  const BUN_OPTIONS = prependPreloadFlag(path, (env ?? process.env).BUN_OPTIONS)
  if (env) return start(overlayOptions(parameters, { env: { ...env, BUN_OPTIONS } }))

  // The SDK treats an inherited environment differently from `options.env`, for example for trace context. It copies
  // process.env before it returns, so setting the flag for this call has no other effect.
  const inherited = process.env.BUN_OPTIONS
  process.env.BUN_OPTIONS = BUN_OPTIONS
  try {
    return start(parameters)
  } finally {
    if (inherited === undefined) delete process.env.BUN_OPTIONS
    else process.env.BUN_OPTIONS = inherited
  }
}
