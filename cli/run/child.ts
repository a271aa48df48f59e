import { fstatSync } from 'node:fs'
import { basename } from 'node:path'
import { isatty } from 'node:tty'
import spawn from 'cross-spawn'
import { sendSignal } from '../../src/base/process.js'
import { SignalWitness } from './signal-witness.js'

/** `isEnded`: `run` ended the command, and `code` is its own. */
export type ChildExit = { code: number; isEnded?: true } | { signal: NodeJS.Signals } | { error: NodeJS.ErrnoException }
export type Child = { pid: number | undefined; exit: Promise<ChildExit>; hasReceivedSignal(): boolean }

const IS_WINDOWS = process.platform === 'win32'
const SIGNALS = IS_WINDOWS
  ? (['SIGINT'] as const)
  : (['SIGTERM', 'SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const)

/**
 * Node clears an ignored SIGHUP as it starts, so `nohup` is known by its effects: no stream is a terminal, and the
 * output goes to a file. Some shells also name it in `_`.
 */
function isUnderNohup(): boolean {
  if (IS_WINDOWS || [0, 1, 2].some(isatty)) return false
  const output = fstatSync(1)
  return basename(process.env._ ?? '') === 'nohup' || !(output.isFIFO() || output.isSocket())
}

/** Starts `command` with no shell, on this process's standard streams. Each signal reaches it once. */
export function startChild(command: string, args: string[], env: NodeJS.ProcessEnv): Child {
  // In a session of its own, the command is safe from a hang-up even if it too clears the ignored signal.
  const isDetached = isUnderNohup()
  const witness = IS_WINDOWS ? undefined : new SignalWitness()
  let hasReceivedSignal = false
  const forwardSignal = async (signal: NodeJS.Signals): Promise<void> => {
    const isIgnored = isDetached && signal === 'SIGHUP'
    hasReceivedSignal ||= !isIgnored
    // A Windows console sends its interrupt to every process.
    const isForGroup = (await witness?.hasReceivedSignal()) ?? true
    if (isIgnored || !child.pid) return
    if (!isForGroup) child.kill(signal)
    else if (isDetached) sendSignal(-child.pid, signal)
  }
  for (const signal of SIGNALS) process.on(signal, forwardSignal)
  const child = spawn(command, args, { stdio: 'inherit', env, detached: isDetached })
  const exit = new Promise<ChildExit>((resolve) => {
    child.on('error', (error) => resolve({ error }))
    child.on('exit', (code, signal) => resolve(signal ? { signal } : { code: code ?? 1 }))
  }).finally(() => {
    witness?.close()
    for (const signal of SIGNALS) process.off(signal, forwardSignal)
  })
  return { pid: child.pid, exit, hasReceivedSignal: () => hasReceivedSignal }
}
