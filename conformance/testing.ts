import { loadFixture as load } from './fixture/load.js'
import type { FixtureData } from './fixture/schema.js'
import type { FixtureSource, Mock, MockOptions } from './mock/public-types.js'
import { startMock as start } from './mock/start.js'

export type { Exchange } from './mock/exchange.js'
export type { MockAccount } from './mock/public-types.js'
export type { FixtureData as Fixture, Mock, MockOptions }

/** Loads a built-in fixture by name, or any fixture by path. */
export const loadFixture: (nameOrPath: string) => FixtureData & { name: string } = load

/** Serves a fixture on loopback: a built-in one by name, a file by path, or the data itself. */
export const startMock: <const Data = never>(fixture: FixtureSource<Data>, options?: MockOptions) => Promise<Mock> =
  start
