// agent-sdk-rate-limits
// A namespace import, because naming an export that an older release lacks would fail at load.
import * as sdk from '@anthropic-ai/claude-agent-sdk'
import { createLibrary } from './create-library.js'
import type { EntryPoints } from './public-types.js'

export * from '../account/index.js'
export type { RateLimitBuckets, RefreshResult, SDKRateLimitsSnapshotMessage } from '../sdk/public-types.js'
export type {
  Options,
  Query,
  RateLimitsOptions,
  SDKBudgetStopMessage,
  SDKMessage,
  SDKRateLimitEvent,
  SDKRateLimitInfo,
  SessionUsage,
  SessionUsageSource,
  SpareProcess,
  UsageChange,
  WarmQuery,
} from './public-types.js'

const library = createLibrary(sdk, import.meta.url) as EntryPoints

/** The SDK's `query()`, with plan usage in its messages and under `sessionUsage`. */
export const query: EntryPoints['query'] = library.query
/** The SDK's `startup()`, likewise. */
export const startup: EntryPoints['startup'] = library.startup
/** The SDK's `prewarm()`, likewise. It rejects on releases before 0.3.282, which have none. */
export const prewarm: EntryPoints['prewarm'] = library.prewarm
