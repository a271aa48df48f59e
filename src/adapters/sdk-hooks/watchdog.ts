// Ends the CLI when its host dies. The CLI would treat every hook that it cannot reach as approval, and go on.
import { AsyncLocalStorage } from 'node:async_hooks'
import { type ChildProcess, spawn } from 'node:child_process'
import diagnosticsChannel from 'node:diagnostics_channel'

/**
 * `read` returns when the host's end of the pipe closes. Until the script exits it holds the CLI's input open as file
 * descriptor 3, so that a pending hook stays pending. $1 is the CLI's process id, and $2 a directory to remove.
 */
const SCRIPT = `read -r line && exit
kill -TERM "$1"
count=0
while kill -0 "$1" && [ "$count" -lt 50 ]; do sleep 0.1; count=$((count + 1)); done
[ "$count" -lt 50 ] || kill -KILL "$1"
[ -z "$2" ] || rm -rf -- "$2"`

function startWatchdog(cli: ChildProcess, directory: string, onError: (error: Error) => void): void {
  // Detached, so that a signal to the host's process group does not end it first.
  const watchdog = spawn('/bin/sh', ['-c', SCRIPT, 'agent-sdk-rate-limits-watchdog', String(cli.pid), directory], {
    stdio: ['pipe', 'ignore', 'ignore', cli.stdin],
    detached: true,
    env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}` },
    cwd: '/',
  })
  watchdog.on('error', onError).unref()
  watchdog.stdin?.on('error', () => {})
  Reflect.get(watchdog.stdin ?? {}, 'unref')?.call(watchdog.stdin)
  cli.once('exit', () => watchdog.stdin?.end('\n'))
}

/**
 * Calls `launch`, and guards the CLI process that it starts, now or later. Call `stop` when the query has ended.
 * On Windows, Node's child processes already end with their parent.
 */
export function createWatchdog(getDirectory: () => string | undefined, onError: (error: Error) => void) {
  const context = new AsyncLocalStorage<true>()
  const stop = (): void => {
    diagnosticsChannel.unsubscribe('child_process', handleChildProcess)
    // An enabled context slows down every promise in the process.
    context.disable()
  }
  const handleChildProcess = (message: unknown): void => {
    const { process: child } = message as { process: ChildProcess }
    if (!context.getStore()) return
    child.once('spawn', () => {
      if (!child.spawnargs.some((argument) => argument.includes('--input-format')) || !child.stdin?.writable) return
      stop()
      try {
        startWatchdog(child, getDirectory() ?? '', onError)
      } catch (error) {
        onError(error as Error)
      }
    })
  }
  return {
    stop,
    guard<Result>(launch: () => Result): Result {
      if (process.platform === 'win32') return launch()
      diagnosticsChannel.subscribe('child_process', handleChildProcess)
      return context.run(true, launch)
    },
  }
}
