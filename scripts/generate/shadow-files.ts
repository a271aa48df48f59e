// The files that replace the SDK's entry points. They name the SDK's exports and quote none of its text.
import { ADDED_DIRECTORY } from '../../src/base/sdk-package.js'
import type { EntryName, PatchRange, WrappedFunction } from '../../src/patching/catalog.js'

const QUERY_METHOD = { startup: 'query', prewarm: 'claim' } as const
const HOLDER_TYPE = { startup: 'WarmQuery', prewarm: 'SpareProcess' } as const

export const OBSERVERS = { 'header tap': 'PRELOAD', 'CLI events': 'CLI_EVENTS' } as const

export function createShadowModule(
  entry: EntryName,
  functions: WrappedFunction[],
  source: PatchRange['source'],
): string {
  const observer = OBSERVERS[source]
  const wrapped = functions.map((name) =>
    name === 'query'
      ? `export const query = wrapQuery(stock.query, ${observer})`
      : `export const ${name} = wrapWarmStart(stock.${name}, '${QUERY_METHOD[name]}', ${observer})`,
  )
  return `import * as stock from './${entry}.mjs'
import { ${observer}, wrapQuery, wrapWarmStart } from './${ADDED_DIRECTORY}/runtime.mjs'

export * from './${entry}.mjs'
${wrapped.join('\n')}
`
}

function createWarmStartDeclarations(name: 'startup' | 'prewarm'): string {
  const [holder, method] = [HOLDER_TYPE[name], QUERY_METHOD[name]]
  return `
export interface ${holder} extends Omit<stock.${holder}, '${method}'> {
  ${method}(...parameters: Parameters<stock.${holder}['${method}']>): Query
}
export declare function ${name}(parameters?: ParametersOf<typeof stock.${name}>): Promise<${holder}>
`
}

export function createShadowDeclarations(functions: WrappedFunction[]): string {
  return `import type * as stock from './sdk.js'
import type * as added from './${ADDED_DIRECTORY}/types.js'

export * from './sdk.js'
export * from './${ADDED_DIRECTORY}/types.js'

export type SDKRateLimitInfo = stock.SDKRateLimitInfo & added.RateLimitInfoAdditions
export type SDKRateLimitEvent = added.WithBuckets<stock.SDKRateLimitEvent>
export type SDKMessage = added.WithBuckets<stock.SDKMessage> | added.SDKRateLimitsSnapshotMessage
export type Options = stock.Options & { rateLimits?: added.RateLimitsOptions }

type ParametersOf<Start extends (parameters: never) => unknown> = Omit<NonNullable<Parameters<Start>[0]>, 'options'> & {
  options?: Options
}

export interface Query extends Omit<stock.Query, keyof AsyncGenerator>, AsyncGenerator<SDKMessage, void> {
  /** Plan windows, context and cost, with events when they change. Inert under AGENT_SDK_RATE_LIMITS=off. */
  readonly sessionUsage: added.SessionUsageSource
}
export declare function query(parameters: ParametersOf<typeof stock.query>): Query
${functions.flatMap((name) => (name === 'query' ? [] : createWarmStartDeclarations(name))).join('')}`
}

export function createShadowCoreDeclarations(functions: WrappedFunction[]): string {
  const types = [
    'Options',
    'Query',
    'SDKMessage',
    'SDKRateLimitEvent',
    'SDKRateLimitInfo',
    ...Object.values(HOLDER_TYPE),
  ]
  return `export * from './core.js'
export * from './${ADDED_DIRECTORY}/types.js'
export type { ${types.join(', ')} } from './${ADDED_DIRECTORY}.sdk.js'
export { ${functions.join(', ')} } from './${ADDED_DIRECTORY}.sdk.js'
`
}
