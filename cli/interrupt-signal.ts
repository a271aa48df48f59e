import { constants } from 'node:os'

/** Aborts on Ctrl-C or a termination signal, so that the command can clean up. Its reason is the exit code to use. */
export function createInterruptSignal(): AbortSignal {
  const controller = new AbortController()
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => controller.abort(128 + constants.signals[name]))
  }
  return controller.signal
}
