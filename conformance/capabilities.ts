import semver from 'semver'
import { parseRelease } from '../src/base/version.js'

/** Capabilities that only some releases have. A check that needs one is reported as unmet elsewhere, with the reason. */
export const CAPABILITIES = {
  'response-headers': {
    range: '<0.3.242',
    reason: 'from 0.3.242 on only what the CLI reports counts, and it does not report this',
  },
  'unified-windows': { range: '>=0.3.242', reason: 'the CLI sends unifiedWindows from 0.3.242 on' },
  'empty-values': {
    range: '<0.3.242 || >=0.3.267',
    reason: 'from 0.3.242 to 0.3.266 the CLI reports an empty utilization header as 0, like a real 0',
  },
  pull: { range: '>=0.3.169', reason: 'get_usage exists from 0.3.169 on' },
  budget: { range: '>=0.2.118', reason: 'a budget needs the PostToolBatch hook, from 0.2.118 on' },
  'billing-errors': { range: '>=0.3.181', reason: "this CLI does not pass on the error code in a 429's body" },
  clear: { range: '>=0.2.117', reason: 'this CLI has no /clear without a terminal' },
  'background-turns': { range: '>=0.3.179', reason: 'this CLI holds the result until background subagents end' },
  mods: { range: '>=0.3.270', reason: 'function hooks are supported from 0.3.270 on' },
  interceptor: { range: '>=0.3.321', reason: 'the hook around each request exists from 0.3.321 on' },
  'interrupted-records': {
    range: '>=0.3.349',
    reason: 'an interrupted response has an api_request record from 0.3.349 on',
  },
  core: { range: '>=0.3.282', reason: './core exists from 0.3.282 on' },
  prewarm: { range: '>=0.3.282', reason: 'prewarm() exists from 0.3.282 on' },
  'core-prewarm': { range: '>=0.3.314', reason: './core exports prewarm() from 0.3.314 on' },
} as const satisfies Record<string, { range: string; reason: string }>

export type Capability = keyof typeof CAPABILITIES

export function isInRange(version: string, range: string): boolean {
  return semver.satisfies(parseRelease(version) ?? version, range)
}

function hasCapability(version: string, capability: Capability): boolean {
  return isInRange(version, CAPABILITIES[capability].range)
}

/** Returns why the release lacks a needed capability, or undefined if it has them all. */
export function findUnmetReason(version: string, needs: readonly Capability[] = []): string | undefined {
  const missing = needs.find((capability) => !hasCapability(version, capability))
  return missing && CAPABILITIES[missing].reason
}

/** Whether only newer releases lack these capabilities, so that a future release could restore them. */
export function couldRegainCapabilities(version: string, needs: readonly Capability[] = []): boolean {
  const lacking = needs.filter((capability) => !hasCapability(version, capability))
  return lacking.every((capability) => semver.gtr(parseRelease(version) ?? version, CAPABILITIES[capability].range))
}

/** Whether the release lacks every capability in `without`. */
export function isApplicable(version: string, without: readonly Capability[] = []): boolean {
  return !without.some((capability) => hasCapability(version, capability))
}
