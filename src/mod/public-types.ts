import type { BaseUsage, UsageEvent } from '../usage/types.js'

/**
 * The input of `usage.changed`. It is advisory: a hook cannot block, delay or end a run.
 * A window is absent between its reset and the next response.
 */
export type UsageChange = UsageEvent<BaseUsage, 'rateLimits' | 'context' | 'cost'>

export type Usage = {
  /** Raised by usage-events once per turn that changed something, and at once for a reset or a change between turns. */
  changed: (change: UsageChange) => Promise<void>
}
