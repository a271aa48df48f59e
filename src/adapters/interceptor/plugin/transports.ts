// The plugin's side of the two channels. Each call takes the calling hook's `$`, whose time limit it suspends.
import { type Call, type CallResult, type HostCommand, LONG_POLL_MS } from '../protocol.js'
import type { Engine } from './engine.js'

export type Transport = {
  /** Resolves with the result, or with nothing once a call without `callId` is on its way. */
  send(engine: Engine, call: Call): Promise<CallResult | undefined>
  /** Whether the host has ended. */
  isClosed: boolean
}

const MAX_ERROR_LENGTH = 300
/** The user's options for their own programs, such as `--inspect`, are not for the host. */
const HOST_ENVIRONMENT = { NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1' }

const toHostError = (errorOutput: string): Error =>
  new Error(errorOutput.trim().slice(-MAX_ERROR_LENGTH) || 'it has ended')

export function createSocketTransport(socketPath: string): Transport {
  return {
    isClosed: false,
    async send(engine, call) {
      const init = { method: 'POST', socketPath, body: JSON.stringify(call), timeoutMs: 2 * LONG_POLL_MS }
      return JSON.parse((await engine.http.fetch('http://127.0.0.1/', init)).text)
    },
  }
}

class PipeTransport implements Transport {
  isClosed = false
  readonly #token: string
  readonly #resolvers = new Map<number, (result: CallResult) => void>()
  /** An organization's guard closes a pipe whose writes overlap. */
  #lastWrite: Promise<unknown> = Promise.resolve()
  #output = ''
  #errorOutput = ''

  constructor(token: string) {
    this.#token = token
  }

  send(engine: Engine, call: Call): Promise<CallResult | undefined> {
    const { callId } = call
    const written = this.#lastWrite.then(() =>
      engine.process.send({ token: this.#token, text: `${JSON.stringify(call)}\n` }),
    )
    this.#lastWrite = written.catch(() => {
      this.isClosed = true
    })
    if (callId === undefined) return written.then(() => undefined)
    // Every waiting hook keeps a read of its own under way, because only time inside a `$` call is free.
    const readUntilResolved = async (): Promise<void> => {
      await written
      while (this.#resolvers.has(callId)) await this.#read(engine)
    }
    return new Promise<CallResult>((resolve, reject) => {
      this.#resolvers.set(callId, resolve)
      readUntilResolved().catch(reject)
    }).finally(() => this.#resolvers.delete(callId))
  }

  async #read(engine: Engine): Promise<void> {
    const { stream, text = '', exit } = await engine.process.read({ token: this.#token })
    this.isClosed ||= exit !== undefined
    if (exit) throw toHostError(this.#errorOutput)
    if (stream === 'stderr') this.#errorOutput = (this.#errorOutput + text).slice(-MAX_ERROR_LENGTH)
    if (stream !== 'stdout') return
    const lines = (this.#output + text).split('\n')
    this.#output = lines.pop() ?? ''
    for (const result of lines.map((line): CallResult => JSON.parse(line))) {
      this.#resolvers.get(result.callId)?.(result)
      this.#resolvers.delete(result.callId)
    }
  }
}

export async function openPipes(engine: Engine, { argv, env }: HostCommand): Promise<Transport> {
  return new PipeTransport((await engine.process.open({ argv, env: { ...HOST_ENVIRONMENT, ...env } })).token)
}

/** For a CLI before 2.1.336, which cannot write to a child. The host prints the path of its socket. */
export async function spawnSocketHost(engine: Engine, { argv, env }: HostCommand): Promise<Transport> {
  const pieces = engine.process.spawn({ argv: [...argv, '--listen'], env: { ...HOST_ENVIRONMENT, ...env } })
  let errorOutput = ''
  for (let piece = await pieces.next(); !piece.done; piece = await pieces.next()) {
    if (piece.value.stream === 'stderr') errorOutput += piece.value.text
    else {
      const transport = createSocketTransport(JSON.parse(String(piece.value.text)))
      // The child lives as long as its output is being read.
      const readToEnd = async (): Promise<void> => {
        while (!(await pieces.next()).done);
      }
      void readToEnd()
        .catch(() => {})
        .then(() => Object.assign(transport, { isClosed: true }))
      return transport
    }
  }
  throw toHostError(errorOutput)
}
