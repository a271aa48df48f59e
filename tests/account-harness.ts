import { expect, onTestFinished, vi } from 'vitest'
import { AccountClient } from '../src/account/client.js'
import { openSharedAccount } from '../src/account/open.js'

export const toPercents = ({ rateLimits }) =>
  Object.fromEntries(rateLimits.map(({ kind, percentUsed }) => [kind, percentUsed]))
export const waitUntil = (read: () => unknown, timeout = 15_000) => expect.poll(read, { timeout, interval: 5 })

export function createReading(percent: number, inSeconds = 9000, kind = 'five_hour') {
  return { kind, utilization: percent / 100, resetsAt: Math.ceil(Date.now() / 1000) + inSeconds }
}

/** Opens an account, with a client that reports to it as a query would. */
export async function openClient(store, name = 'work') {
  const account = await openSharedAccount(name, { store })
  const client = new AccountClient(account)
  const close = () => client.close().then(() => account.close())
  onTestFinished(close)
  /** Reports a response to a request that started `agoMs` ago and took `durationMs`. Resolves once it is stored. */
  async function report(content: object | number, agoMs = 0, durationMs = agoMs) {
    // Separates consecutive reports on a clock of whole milliseconds, also across a network.
    await new Promise((resolve) => setTimeout(resolve, 10))
    const startedAtMs = Date.now() - agoMs
    const fields = typeof content === 'number' ? { readings: [createReading(content)] } : { readings: [], ...content }
    client.recordReport(fields, { startedAtMs, arrivedAtMs: startedAtMs + durationMs })
    await client.sync()
  }
  return { account, client, close, report, getPercents: () => toPercents(account.current()) }
}

export function captureWarnings(): string[] {
  const texts: string[] = []
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation((text) => void texts.push(String(text)))
  onTestFinished(() => spy.mockRestore())
  return texts
}
