import { once } from 'node:events'
import { parseArgs } from 'node:util'
import { startMock } from '../../conformance/mock/start.js'
import { UsageError } from '../../src/base/errors.js'
import { createInterruptSignal } from '../interrupt-signal.js'

/** Variables that the user's shell already sets, which the printed environment must not replace. */
const SHELL_OWNED = ['PATH', 'HOME', 'TMPDIR', 'SystemRoot', 'USERPROFILE', 'TEMP', 'TMP']
/** A real login, provider or store in the shell would otherwise take precedence over the mock's. */
const OVERRIDING_VARIABLES = [
  'AGENT_SDK_RATE_LIMITS_REDIS_URL',
  'ANTHROPIC_API_KEY',
  'ANTHROPIC_AUTH_TOKEN',
  'ANTHROPIC_BASE_URL',
  'CLAUDE_CODE_OAUTH_TOKEN',
  'CLAUDE_CODE_USE_BEDROCK',
  'CLAUDE_CODE_USE_VERTEX',
  'CLAUDE_CODE_USE_FOUNDRY',
  'https_proxy',
  'no_proxy',
]

function formatShellExports(env: Record<string, string>): string {
  const exports = Object.entries(env)
    .filter(([name]) => !SHELL_OWNED.includes(name))
    .map(([name, value]) => `export ${name}='${value.replaceAll("'", "'\\''")}'`)
  return [`unset ${OVERRIDING_VARIABLES.filter((name) => !(name in env)).join(' ')}`, ...exports].join('\n')
}

export async function runMockCommand(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: { port: { type: 'string', default: '0' }, json: { type: 'boolean' } },
  })
  const [fixture, ...extra] = positionals
  if (fixture === undefined || extra.length > 0) throw new UsageError('mock takes one fixture: a name or a file.')
  if (!/^\d+$/.test(values.port) || Number(values.port) > 65_535) {
    throw new UsageError(`--port takes a number from 0 to 65535, not "${values.port}".`)
  }

  const signal = createInterruptSignal()
  const server = await startMock(fixture, {
    port: Number(values.port),
    onExchange: ({ request, status, kind }) => console.error(`${request} ${status} (${kind})`),
  })
  console.log(values.json ? JSON.stringify(server.env) : formatShellExports(server.env))
  console.error(`Serving on ${server.url}. Start your client with that environment. Ctrl-C stops the mock.`)
  if (!signal.aborted) await once(signal, 'abort')
  await server.close()
  return 0
}
