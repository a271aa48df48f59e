import { isatty } from 'node:tty'
import spawn from 'cross-spawn'

export type ChildExit = { code: number } | { signal: NodeJS.Signals } | { error: NodeJS.ErrnoException }

const FORWARDED_SIGNALS = ['SIGTERM', 'SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGUSR2'] as const
/** A terminal sends these to the command as well, and Claude Code exits at a second interrupt. */
const TERMINAL_SIGNALS: readonly string[] = ['SIGINT', 'SIGQUIT']

/** Runs `command` with no shell, on this process's standard streams, and forwards signals to it. */
export async function runChild(command: string, args: string[], env: NodeJS.ProcessEnv): Promise<ChildExit> {
  const hasTerminal = [0, 1, 2].some(isatty)
  const forwardSignal = (signal: NodeJS.Signals): void => {
    if (!hasTerminal || !TERMINAL_SIGNALS.includes(signal)) child.kill(signal)
  }
  for (const signal of FORWARDED_SIGNALS) process.on(signal, forwardSignal)
  const child = spawn(command, args, { stdio: 'inherit', env })
  try {
    return await new Promise((resolve) => {
      child.on('error', (error) => resolve({ error }))
      child.on('exit', (code, signal) => resolve(signal ? { signal } : { code: code ?? 1 }))
    })
  } finally {
    for (const signal of FORWARDED_SIGNALS) process.off(signal, forwardSignal)
  }
}
