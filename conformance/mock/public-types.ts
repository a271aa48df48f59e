import type { FixtureData } from '../fixture/schema.js'
import type { Exchange } from './exchange.js'

export type MockOptions = {
  /** A free port if left out. */
  port?: number
  /** Called for each request as it is served. */
  onExchange?: (exchange: Exchange) => void
}

export type MockWindowName = keyof NonNullable<FixtureData['account']>['windows']

/** A handle on the account that a fixture simulates. */
export type MockAccount = {
  /** Returns the exact usage, which readings can round or lag. */
  percentOf(window: MockWindowName): number
  /** Simulates use elsewhere, an upgrade or an early reset. `resetsAtMs` is rounded up to a whole second. */
  set(window: MockWindowName, percent: number, resetsAtMs?: number): void
}

export type Mock = {
  url: string
  /** A whole environment, built from nothing: a dummy login, a fresh home, and the mock as its only route. */
  env: Record<string, string>
  /** A fresh directory, removed by `close()`. */
  home: string
  /** Every request so far. */
  exchanges: Exchange[]
  /** Present if the fixture has an `account`. */
  account?: MockAccount
  /** The instant, in epoch milliseconds, that a relative time such as "+5h" stands for in this replay. */
  timeOf(relativeTime: string): number
  close(): Promise<void>
}

/** TypeScript gives an imported JSON file `number` where the file says 1, and `string` where it says "token". */
type ImportedJson<Data> = Data extends { formatVersion: infer Version; steps: unknown[] }
  ? number extends Version
    ? Data
    : never
  : never

/** A built-in fixture's name, a file's path, or the data: written inline, or imported from JSON. */
export type FixtureSource<Data = never> = string | FixtureData | (Data & ImportedJson<Data>)
