import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import type { FixtureData } from '../fixture/schema.js'
import type { LoopbackServer } from './server.js'

const DUMMY_TOKEN = 'dummy'
const YEAR_MS = 365 * 86_400_000

/** Returns the minimum that a process needs to start, with `home` as its only directory. No setting of the caller's is copied. */
export function createBareEnvironment(home: string): Record<string, string> {
  const common = { HOME: home, TMPDIR: home, CLAUDE_CONFIG_DIR: join(home, '.claude') }
  if (process.platform !== 'win32') return { ...common, PATH: `${dirname(process.execPath)}:/usr/bin:/bin` }
  const { SystemRoot = 'C:\\Windows' } = process.env
  const PATH = `${dirname(process.execPath)};${SystemRoot}\\System32`
  return { ...common, PATH, SystemRoot, USERPROFILE: home, TEMP: home, TMP: home }
}

/** Sets `home` up with a dummy login and returns the environment that sends all of a client's traffic to the mock. */
export function createMockEnvironment(
  fixture: FixtureData,
  server: LoopbackServer,
  home: string,
): Record<string, string> {
  const certificateFile = join(home, 'mock-certificate.pem')
  writeFileSync(certificateFile, server.certificate)
  mkdirSync(join(home, '.claude'))
  const env = {
    ...createBareEnvironment(home),
    // A fixture's readings must not reach the user's own accounts.
    AGENT_SDK_RATE_LIMITS_HOME: join(home, 'state'),
    HTTPS_PROXY: server.url,
    NO_PROXY: '127.0.0.1',
    NODE_EXTRA_CA_CERTS: certificateFile,
    CLAUDE_CODE_MAX_RETRIES: String(fixture.retries ?? 0),
  }
  const login = fixture.login ?? (fixture.usageEndpoint ? 'subscription' : 'token')

  if (login !== 'token' && login !== 'api-key') {
    // Only a stored login has the profile scope, and only with non-essential traffic on is the usage endpoint called.
    const claudeAiOauth = {
      accessToken: DUMMY_TOKEN,
      refreshToken: DUMMY_TOKEN,
      expiresAt: Date.now() + YEAR_MS,
      scopes: ['user:inference', 'user:profile'],
      // Of subscriptions, the CLI retries a 429 only for enterprise.
      subscriptionType: login === 'subscription' ? 'max' : login,
    }
    writeFileSync(join(home, '.claude', '.credentials.json'), JSON.stringify({ claudeAiOauth }))
    return { ...env, DISABLE_TELEMETRY: '1', DISABLE_ERROR_REPORTING: '1', DISABLE_AUTOUPDATER: '1' }
  }
  return {
    ...env,
    ANTHROPIC_BASE_URL: server.url,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    [login === 'token' ? 'CLAUDE_CODE_OAUTH_TOKEN' : 'ANTHROPIC_API_KEY']: DUMMY_TOKEN,
  }
}
