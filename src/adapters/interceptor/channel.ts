// For a query: the private directory with the plugin, and the local server that it calls.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { type AddressInfo, createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { createPluginFiles, writeFiles } from './plugin-files.js'
import { type PluginConfig, QUERY_PLUGIN_NAME } from './protocol.js'
import { canUseSocket, type MessageListener, serveLines, serveSocket } from './servers.js'

/** The plugin in `directory` can be loaded if `isWritten`, or else once `ready` has resolved. */
export type Channel = { directory: string; isWritten: boolean; ready: Promise<unknown>; close(): void }

type QueryPluginConfig = PluginConfig & { mode: 'budget' | 'observe' }

/** Connects the plugin's pipes to a loopback port. The CLI's own client would send that port's traffic to a proxy. */
const RELAY_SCRIPT = `const { RELAY_PORT, RELAY_TOKEN } = process.env
const socket = require('node:net').connect({ host: '127.0.0.1', port: Number(RELAY_PORT), noDelay: true })
socket.on('close', () => process.exit()).write(RELAY_TOKEN + '\\n')
process.stdin.pipe(socket).pipe(process.stdout)`

const openDirectories = new Set<string>()
const removeDirectory = (directory: string): void => rmSync(directory, { recursive: true, force: true, maxRetries: 3 })
const removeOpenDirectories = (): void => openDirectories.forEach(removeDirectory)

/**
 * Listens on a Unix socket in a directory with mode 0700. On Windows, or if the path is too long, it listens on
 * loopback, and the token in that directory keeps other users out. It does not keep the process alive.
 */
export function openChannel(config: Omit<QueryPluginConfig, 'channel'>, listener: MessageListener): Channel {
  const directory = mkdtempSync(resolve(tmpdir(), 'agent-sdk-rate-limits-'))
  if (openDirectories.add(directory).size === 1) process.on('exit', removeOpenDirectories)
  const writePlugin = (channel: QueryPluginConfig['channel']): void =>
    writeFiles(directory, createPluginFiles({ name: QUERY_PLUGIN_NAME }, { ...config, channel }))
  const [socketPath, token] = [join(directory, 'socket'), randomUUID()]
  const hasSocket = canUseSocket(socketPath)
  const server = hasSocket
    ? serveSocket(socketPath, listener)
    : createServer({ noDelay: true }, (socket) => serveLines(socket.unref(), socket, listener, token))
        .listen({ host: '127.0.0.1', port: 0, exclusive: true })
        .unref()
  if (hasSocket) writePlugin({ socketPath })
  const ready = once(server, 'listening').then(() => {
    if (hasSocket) return
    const env = { RELAY_PORT: String((server.address() as AddressInfo).port), RELAY_TOKEN: token }
    writePlugin({ argv: [process.execPath, '-e', RELAY_SCRIPT], env })
  })
  return {
    directory,
    isWritten: hasSocket,
    ready,
    close() {
      server.close()
      removeDirectory(directory)
      if (openDirectories.delete(directory) && openDirectories.size === 0) process.off('exit', removeOpenDirectories)
    },
  }
}
