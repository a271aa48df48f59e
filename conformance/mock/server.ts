import { once } from 'node:events'
import { createServer, type RequestListener } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import type { AddressInfo, Socket } from 'node:net'
import { getResponse, type RequestHandler } from 'msw'
import { generate } from 'selfsigned'
import { toNodeHandler } from 'srvx/node'

const HOSTS = ['api.anthropic.com', 'platform.claude.com']

export type LoopbackServer = { url: string; certificate: string; close(): Promise<void> }

/**
 * Serves MSW handlers on loopback, since MSW's interceptors cannot reach a child process. The one port takes plain
 * HTTP and also acts as an HTTPS proxy, which serves the API's hosts itself and never opens a connection.
 */
export async function serveOnLoopback(
  handlers: RequestHandler[],
  port: number,
  onRefusedTunnel: (target: string) => void,
): Promise<LoopbackServer> {
  const { cert, private: key } = await generate([{ name: 'commonName', value: String(HOSTS[0]) }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: HOSTS.map((value) => ({ type: 2, value })) }],
  })
  const listener = toNodeHandler(async (request) => {
    try {
      return (await getResponse(handlers, request)) ?? new Response(null, { status: 404 })
    } catch (error) {
      return new Response(String(error), { status: 500 })
    }
  }) as RequestListener
  const tlsServer = createTlsServer({ cert, key }, listener)
  const sockets = new Set<Socket>()

  const server = createServer(listener)
    .on('connection', (socket) => {
      sockets.add(socket)
      socket.on('close', () => sockets.delete(socket))
    })
    .on('connect', (request, socket) => {
      socket.on('error', () => socket.destroy())
      if (HOSTS.some((host) => request.url === `${host}:443`)) {
        socket.write('HTTP/1.1 200 Connection Established\r\n\r\n')
        tlsServer.emit('connection', socket)
      } else {
        onRefusedTunnel(request.url ?? '')
        socket.end('HTTP/1.1 403 Forbidden\r\n\r\n')
      }
    })
  await once(server.listen(port, '127.0.0.1'), 'listening')

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    certificate: cert,
    async close() {
      const closed = once(server.close(), 'close')
      for (const socket of sockets) socket.destroy()
      await closed
    },
  }
}
