// The two ways in which a host takes the plugin's messages: lines on a stream, and HTTP on a Unix socket.
import type { Server } from 'node:http'
import { createInterface } from 'node:readline'
import type { Readable, Writable } from 'node:stream'
import { getErrorMessage } from '../../base/errors.js'
import type { Call, CallResult, Message } from './protocol.js'

export type MessageListener = (message: Message) => Promise<object>

/** The limit for a Unix socket's path is 104 bytes on macOS and 108 on Linux. */
const MAX_SOCKET_PATH_BYTES = 100

export const canUseSocket = (path: string): boolean =>
  process.platform !== 'win32' && Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES

async function handleCall(text: string, listener: MessageListener): Promise<CallResult | undefined> {
  const { callId, message }: Call = JSON.parse(text)
  const result = await listener(message).then(
    (reply) => ({ reply }),
    (error: unknown) => ({ error: getErrorMessage(error) }),
  )
  return callId === undefined ? undefined : { callId, ...result }
}

/** With `token`, the first line must be that, or the input is closed. */
export function serveLines(input: Readable, output: Writable, listener: MessageListener, token?: string): void {
  let isTrusted = token === undefined
  output.on('error', () => {})
  createInterface({ input })
    .on('error', () => {})
    .on('line', (line) => {
      if (isTrusted) {
        handleCall(line, listener).then(
          (result) => result && output.write(`${JSON.stringify(result)}\n`),
          () => input.destroy(),
        )
      } else if (line === token && !input.destroyed) isTrusted = true
      else input.destroy()
    })
}

/** The socket's directory must have mode 0700. The server does not keep the process alive. */
export function serveSocket(path: string, listener: MessageListener): Server {
  // Loaded on demand, because a host on pipes would pay for it at every start.
  const server = process.getBuiltinModule('node:http').createServer(async (request, response) => {
    try {
      response.end(
        JSON.stringify((await handleCall(Buffer.concat(await request.toArray()).toString(), listener)) ?? {}),
      )
    } catch {
      response.writeHead(400).end()
    }
  })
  // The server must not close an idle connection just as the plugin reuses it.
  server.keepAliveTimeout = 0
  return server
    .on('connection', (socket) => socket.unref())
    .listen({ path, exclusive: true })
    .unref()
}
