// Refreshes an account through a Claude Code process that gets no prompt.
import { randomUUID } from 'node:crypto'
import { createInterface } from 'node:readline'
import spawn from 'cross-spawn'
import type { AccountClient } from '../account/client.js'
import { createRefreshLock } from '../account/refresh-lock.js'
import { type Fields, toRecord } from '../sdk/fields.js'
import type { RefreshResult } from '../sdk/public-types.js'
import { GET_USAGE, UsageRefresher } from '../sdk/refresher.js'
import { REFRESH_SESSION_PREFIX } from './run-events.js'

const TIMEOUT_MS = 20_000
const ARGUMENTS = [
  '-p',
  '--input-format',
  'stream-json',
  '--output-format',
  'stream-json',
  '--verbose',
  '--setting-sources=',
  '--no-session-persistence',
]
const REQUESTS = [{ subtype: 'initialize' }, { subtype: 'get_usage', skip_behaviors: true }]

/** Resolves with the CLI's responses to `REQUESTS`. */
async function sendRequests([command = '', ...args]: readonly string[]): Promise<Fields[]> {
  const sessionId = REFRESH_SESSION_PREFIX + randomUUID().slice(REFRESH_SESSION_PREFIX.length)
  const env = { ...process.env, CLAUDE_CODE_PLUGIN_DIRS: undefined, CLAUDECODE: undefined }
  const child = spawn(command, [...args, ...ARGUMENTS, '--session-id', sessionId], {
    env,
    stdio: ['pipe', 'pipe', 'ignore'],
    timeout: TIMEOUT_MS,
  })
  const { stdin, stdout } = child
  if (!stdin || !stdout) throw new Error('The CLI has no pipes.')
  child.on('error', () => stdout.destroy())
  stdin.on('error', () => {})
  for (const [index, request] of REQUESTS.entries())
    stdin.write(`${JSON.stringify({ type: 'control_request', request_id: String(index), request })}\n`)
  const responses = new Map<unknown, Fields>()
  const lines = createInterface({ input: stdout })
  stdout.on('close', () => lines.close())
  try {
    for await (const line of lines) {
      const { type, response } = line.startsWith('{') ? JSON.parse(line) : ({} as Fields)
      if (type === 'control_response') responses.set(response.request_id, response)
      if (responses.size === REQUESTS.length)
        return REQUESTS.map((_request, index) => toRecord(responses.get(String(index))))
    }
    throw new Error('Claude Code process ended before it responded.')
  } finally {
    stdin.end()
    stdout.resume()
  }
}

/** Returns a function that refreshes the client's account, unless a refresh is newer than `maxAgeMs`. It costs no tokens. */
export function createCliRefresh(
  client: AccountClient,
  cli: readonly string[],
): (maxAgeMs?: number) => Promise<RefreshResult> {
  let isUnsupported = false
  const getUsage = async (): Promise<unknown> => {
    const [initialization, usage] = await sendRequests(cli)
    client.identifyLogin(toRecord(initialization?.response).account)
    isUnsupported = /unsupported/i.test(String(usage?.error))
    return isUnsupported ? { rate_limits_available: false } : usage?.response
  }
  const begin = () => {
    const startedAtMs = Date.now()
    return (report: Parameters<AccountClient['recordReport']>[0]): void =>
      client.recordReport(report, { startedAtMs, arrivedAtMs: Date.now() })
  }
  const refresher = new UsageRefresher(
    { [GET_USAGE]: getUsage },
    begin,
    createRefreshLock(client, new AbortController().signal),
  )
  return async (maxAgeMs) => {
    const result = await refresher.refresh(maxAgeMs)
    return isUnsupported ? { refreshed: false, reason: 'unsupported' } : result
  }
}
