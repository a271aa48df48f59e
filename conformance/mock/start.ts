import { mkdtempSync, realpathSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { loadFixture, parseFixture } from '../fixture/load.js'
import type { FixtureData } from '../fixture/schema.js'
import { createMockEnvironment } from './environment.js'
import type { Exchange } from './exchange.js'
import { createHandlers } from './handlers.js'
import type { Mock, MockOptions } from './public-types.js'
import { Script } from './script.js'
import { serveOnLoopback } from './server.js'

/** Serves a script. The conformance driver keeps the script, to pace it step by step. */
export async function serveScript(
  fixture: FixtureData,
  script: Script,
  { port = 0, onExchange, isPaced = false }: MockOptions & { isPaced?: boolean },
): Promise<Mock> {
  const exchanges: Exchange[] = []
  const record = (exchange: Exchange): void => {
    exchanges.push(exchange)
    onExchange?.(exchange)
  }
  const server = await serveOnLoopback(createHandlers(script, record, isPaced), port, (target) =>
    record({ kind: 'unknown', request: `CONNECT ${target}`, status: 403, headers: {}, atMs: Date.now() }),
  )
  const home = realpathSync(mkdtempSync(join(tmpdir(), 'rate-limits-mock-')))
  return {
    url: server.url,
    env: createMockEnvironment(fixture, server, home),
    home,
    exchanges,
    account: script.account,
    timeOf: (relativeTime) => script.timeline.resolveTime(relativeTime),
    async close() {
      await server.close()
      // A CLI that is still exiting may be writing here.
      await rm(home, { recursive: true, force: true, maxRetries: 10 })
    },
  }
}

export async function startMock(fixture: unknown, options: MockOptions = {}): Promise<Mock> {
  if (typeof fixture === 'string') return startMock(loadFixture(fixture), options)
  const { name = 'fixture', ...data } = (fixture ?? {}) as { name?: string }
  const checked = parseFixture(data, name)
  return serveScript(checked, new Script(checked), options)
}
