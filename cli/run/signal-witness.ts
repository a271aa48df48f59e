import { type ChildProcess, spawn } from 'node:child_process'

/**
 * Tells whether a signal was sent to the whole process group, and so has reached the command already. Node does not
 * report a signal's sender, so this keeps a `cat` in the group: it ends at such a signal, and echoes otherwise.
 */
export class SignalWitness {
  #process = startWitness()

  /** Call for each signal that this process gets. */
  async hasReceivedSignal(): Promise<boolean> {
    const witness = this.#process
    const hasEnded = await new Promise<boolean>((resolve) => {
      if (witness.signalCode || !witness.pid) return resolve(witness.signalCode !== null)
      const report = (): void => {
        witness.off('exit', report).stdout?.off('data', report)
        resolve(witness.signalCode !== null)
      }
      witness.on('exit', report).stdout?.on('data', report)
      witness.stdin?.write('.')
    })
    if (hasEnded && witness === this.#process) this.#process = startWitness()
    return hasEnded
  }

  close(): void {
    this.#process.stdin?.destroy()
    this.#process.stdout?.destroy()
    this.#process.unref()
  }
}

function startWitness(): ChildProcess {
  const env = { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}` }
  const witness = spawn('/bin/sh', ['-c', 'ulimit -c 0; exec cat'], {
    stdio: ['pipe', 'pipe', 'ignore'],
    env,
    cwd: '/',
  })
  witness.on('error', () => {}).stdin.on('error', () => {})
  return witness
}
