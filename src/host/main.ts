// The entry of dist/host.cjs, which the plugin starts for its session. It ends with that session.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { canUseSocket, type MessageListener, serveLines, serveSocket } from '../adapters/interceptor/servers.js'
import { getErrorMessage } from '../base/errors.js'
import { isProcessAlive } from '../base/process.js'
import { redactUrls } from '../base/text.js'
import { openSessionHost } from './session-host.js'

const PARENT_CHECK_MS = 1000

const hasFlag = (flag: string): boolean => process.argv.includes(flag)
const opening = openSessionHost(hasFlag('--installed'), hasFlag('--interactive')).catch((error: unknown) => {
  // The plugin shows this, and starts another host at the next request.
  console.error(redactUrls(getErrorMessage(error)))
  process.exit(1)
})
const listener: MessageListener = (message) => opening.then((host) => host.handleMessage(message))
let _closing: Promise<never> | undefined
const close = (): void => {
  _closing ??= opening.then((host) => host.close()).then(() => process.exit(0))
}

/** For a CLI that cannot write to this process. */
function listen(): void {
  const prefix = 'agent-sdk-rate-limits-'
  const directory = mkdtempSync(
    join(canUseSocket(join(tmpdir(), `${prefix}XXXXXX/socket`)) ? tmpdir() : '/tmp', prefix),
  )
  process.on('exit', () => rmSync(directory, { recursive: true, force: true }))
  const [path, parentPid] = [join(directory, 'socket'), process.ppid]
  serveSocket(path, listener).on('listening', () => console.log(JSON.stringify(path)))
  setInterval(() => isProcessAlive(parentPid) || close(), PARENT_CHECK_MS)
}

for (const signal of ['SIGTERM', 'SIGHUP'] as const) process.on(signal, close)
// The CLI handles an interrupt, and may go on.
process.on('SIGINT', () => {})
if (hasFlag('--listen')) listen()
else serveLines(process.stdin.on('close', close), process.stdout, listener)
