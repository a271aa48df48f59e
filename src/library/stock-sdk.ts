// Inspects the SDK beneath the library, which may or may not be patched.
import nodeFs from 'node:fs'
import nodeModule from 'node:module'
import nodePath from 'node:path'
import { ADDED_DIRECTORY, resolveSdk, resolveSdkDirectory } from '../base/sdk-package.js'
import { isVersionAtLeast } from '../base/version.js'
import { STOCK } from '../sdk/entry-points.js'
import type { Fields } from '../sdk/fields.js'
import type { Start } from '../sdk/options.js'
import { createPreloadObserver } from '../sdk/preload/observer.js'
import { CLI_EVENTS } from '../sdk/sources/cli-events.js'
import { HeaderSource } from '../sdk/sources/header-source.js'
import type { Observer } from '../sdk/sources/source.js'

export type SdkTraits = {
  observer: Observer
  hasPreload: boolean
  hasHooks: boolean
  hasInterceptor: boolean
  /** Whether a string prompt's result includes that of an agent's `initialPrompt`. */
  mergesOpeningResult: boolean
}

const FIRST_WITHOUT_PRELOAD = '0.3.242'
const FIRST_WITH_INTERCEPTOR = '0.3.321'
const FIRST_WITH_MERGED_OPENING_RESULT = '0.3.359'

/** Reads the CLI's events until the interceptor reports headers. */
const HEADERS_OR_EVENTS: Observer = { ...CLI_EVENTS, createSource: (host) => new HeaderSource(host) }

/** Returns undefined if `read` throws, as it does in a bundle that has no SDK on disk. */
function tryRead<Result>(read: () => Result): Result | undefined {
  try {
    return read()
  } catch {
    return undefined
  }
}

function getPreloadPath(): string {
  const manifest = nodeModule.createRequire(import.meta.url).resolve('agent-sdk-rate-limits/package.json')
  return nodePath.join(manifest, '../dist/preload.cjs')
}

export function detectSdkTraits(sdk: Fields, anchor: string): SdkTraits {
  const manifest = tryRead(() =>
    nodeFs.readFileSync(nodePath.join(resolveSdkDirectory(anchor), 'package.json'), 'utf8'),
  )
  const version: string | undefined = manifest && JSON.parse(manifest).version
  const hasPreload = version !== undefined && !isVersionAtLeast(version, FIRST_WITHOUT_PRELOAD)
  return {
    observer: hasPreload ? createPreloadObserver(getPreloadPath, anchor) : HEADERS_OR_EVENTS,
    hasPreload,
    hasHooks: Array.isArray(sdk.HOOK_EVENTS) && sdk.HOOK_EVENTS.includes('PostToolBatch'),
    hasInterceptor: version === undefined || isVersionAtLeast(version, FIRST_WITH_INTERCEPTOR),
    mergesOpeningResult: version === undefined || isVersionAtLeast(version, FIRST_WITH_MERGED_OPENING_RESULT),
  }
}

/**
 * Returns the SDK's own function, so that nothing is wrapped twice.
 * @throws If the SDK has a patch from 0.1.0, which does not expose it.
 */
export function getStockFunction(sdk: Fields, name: string, anchor: string): Start<unknown> | undefined {
  const exported = sdk[name] as (Start<unknown> & { [STOCK]?: Start<unknown> }) | undefined
  if (exported === undefined || exported[STOCK]) return exported?.[STOCK]
  if (tryRead(() => nodePath.basename(nodePath.dirname(resolveSdk(anchor)))) !== ADDED_DIRECTORY) return exported
  throw new Error(
    'The SDK has a patch from agent-sdk-rate-limits 0.1.0. Run "agent-sdk-rate-limits apply" or "revert".',
  )
}
