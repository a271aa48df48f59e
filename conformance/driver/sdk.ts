import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import { resolveSdk } from '../../src/base/sdk-package.js'
import type { FixtureData } from '../fixture/schema.js'
import type { Mock } from '../mock/public-types.js'
import type { Alert, Message, RefreshResult, Usage, UsageChange } from './recording.js'

/** `stock`: the SDK's own entry files. `patched`: whatever its package.json points at. `imported`: that, through the library. */
export type Route = 'stock' | 'patched' | 'imported'
export type SdkUnderTest = { directory: string; version: string; route: Route }

type SessionUsageSource = {
  current(): Usage
  onChange(listener: (change: UsageChange) => unknown): void
  onThreshold(percent: number, listener: (alert: Alert) => unknown): void
  refresh(): Promise<RefreshResult>
}

export type Query = AsyncGenerator<Message, void> & {
  sessionUsage?: SessionUsageSource
  interrupt(): Promise<unknown>
  close(): void
}

type Prompt = string | AsyncIterable<unknown>

export type Sdk = {
  query(parameters: { prompt: Prompt; options: object }): Query
  startup(parameters: { options: object }): Promise<{ query(prompt: Prompt): Query }>
  prewarm(parameters: { options: object }): Promise<{ claim(parameters: { prompt: Prompt; options: object }): Query }>
}

const importFile = (file: string) => import(pathToFileURL(file).href)

export async function importSdk({ directory, route }: SdkUnderTest, entry: '.' | './core' = '.'): Promise<Sdk> {
  const manifest = join(directory, 'package.json')
  if (route === 'stock') return importFile(join(directory, entry === '.' ? 'sdk.mjs' : 'core.mjs'))
  if (route === 'patched') return importFile(resolveSdk(manifest, entry.slice(1)))
  // The library as it is shipped, but on this copy of the SDK. It has one entry, whichever the fixture names.
  const { createLibrary } = await importFile(join(PACKAGE_ROOT, 'dist/library/create-library.js'))
  return createLibrary(await importFile(resolveSdk(manifest)), manifest)
}

/** Options that keep a query inside the mock. A fixture's tool calls get no permission beyond reading. */
export function createMockOptions(mock: Pick<Mock, 'env' | 'home'>) {
  return {
    env: { ...mock.env },
    cwd: mock.home,
    settingSources: [],
    model: 'claude-sonnet-4-5',
    permissionMode: 'default',
    allowedTools: ['Agent', 'Bash(printenv:*)'],
  }
}

export async function openQuery(
  sdk: Sdk,
  entry: FixtureData['entry'],
  prompt: Prompt,
  options: { cwd: string },
): Promise<Query> {
  if (entry === 'startup') return (await sdk.startup({ options })).query(prompt)
  if (entry !== 'prewarm') return sdk.query({ prompt, options })
  const { cwd, ...spareOptions } = options
  return (await sdk.prewarm({ options: spareOptions })).claim({ prompt, options: { cwd } })
}
