// The private directory with the plugin, and the local server that it calls.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { PLUGIN_NAME, type PluginConfig, type PluginMode } from './protocol.js'

/** The bundle of plugin/register.ts, which the build inlines. */
declare const INTERCEPTOR_SOURCE: string

/** `signal` aborts if the CLI disconnects before the reply. */
export type MessageListener = (type: string, message: unknown, signal: AbortSignal) => Promise<object>

/** The plugin in `directory` can be loaded if `isWritten`, or else once `ready` has resolved. */
export type Channel = {
  directory: string
  isWritten: boolean
  ready: Promise<void>
  /** Whether a session was stopped because its plugin could not reach this channel. */
  wasUnreachable(): boolean
  close(): void
}

/** The limit for a Unix socket's path is 104 bytes on macOS and 108 on Linux. */
const MAX_SOCKET_PATH_BYTES = 100

const openDirectories = new Set<string>()
const removeDirectory = (directory: string): void => rmSync(directory, { recursive: true, force: true, maxRetries: 3 })
const removeOpenDirectories = (): void => openDirectories.forEach(removeDirectory)

function writePlugin(directory: string, pluginName: string, config: PluginConfig): void {
  for (const name of ['.claude-plugin', 'hooks']) mkdirSync(join(directory, name))
  writeFileSync(join(directory, '.claude-plugin/plugin.json'), JSON.stringify({ name: pluginName }))
  writeFileSync(join(directory, 'hooks/hooks.json'), JSON.stringify({ modules: ['./register.js'] }))
  writeFileSync(
    join(directory, 'hooks/register.js'),
    `const CONFIG = ${JSON.stringify(config)};\n${INTERCEPTOR_SOURCE}`,
  )
}

async function handleRequest(
  request: IncomingMessage,
  response: ServerResponse,
  token: string,
  listener: MessageListener,
): Promise<void> {
  const disconnected = new AbortController()
  response.on('close', () => response.writableEnded || disconnected.abort())
  try {
    if (request.headers['x-token'] !== token) return void response.writeHead(403).end()
    const message = JSON.parse(Buffer.concat(await request.toArray()).toString())
    response.end(JSON.stringify(await listener(String(request.url).slice(1), message, disconnected.signal)))
  } catch {
    response.writeHead(500).end()
  }
}

/**
 * Listens on a Unix socket in a directory with mode 0700. On Windows, or if the path is too long, it listens on
 * loopback, and the token in that directory keeps other users out. It does not keep the process alive.
 */
export function openChannel(mode: PluginMode, listener: MessageListener, pluginName = PLUGIN_NAME): Channel {
  const directory = mkdtempSync(resolve(tmpdir(), 'agent-sdk-rate-limits-'))
  if (openDirectories.add(directory).size === 1) process.on('exit', removeOpenDirectories)
  const [token, path] = [randomUUID(), join(directory, 'socket')]
  const socketPath = process.platform !== 'win32' && Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES ? path : undefined
  const failureFile = join(directory, 'unreachable')
  const server = createServer((request, response) => void handleRequest(request, response, token, listener))
  // The server must not close an idle connection just as the plugin reuses it.
  server.keepAliveTimeout = 0
  server.on('connection', (socket) => socket.unref())
  server.listen(socketPath ? { path, exclusive: true } : { host: '127.0.0.1', port: 0, exclusive: true }).unref()
  const writeFiles = (port = 80): void =>
    writePlugin(directory, pluginName, { mode, token, socketPath, failureFile, url: `http://127.0.0.1:${port}` })
  if (socketPath) writeFiles()
  const ready = once(server, 'listening').then(() =>
    socketPath ? undefined : writeFiles((server.address() as AddressInfo).port),
  )
  return {
    directory,
    isWritten: socketPath !== undefined,
    ready,
    wasUnreachable: () => existsSync(failureFile),
    close() {
      server.close().closeAllConnections()
      removeDirectory(directory)
      if (openDirectories.delete(directory) && openDirectories.size === 0) process.off('exit', removeOpenDirectories)
    },
  }
}
