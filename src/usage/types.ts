/** A plan window. The list is open: a new per-model window arrives as `seven_day_<model>`. */
export type BucketName =
  'five_hour' | 'seven_day' | 'seven_day_opus' | 'seven_day_sonnet' | 'seven_day_overage_included' | (string & {})

export type UsageWindow = {
  kind: BucketName
  /** A whole number, rounded down. It can pass 100. */
  percentUsed: number
  /** ISO 8601. */
  resetsAt: string
}

export type UsageContext = {
  /** What the main thread last sent the model. Unknown after a compaction or /clear, until the next response. */
  tokens?: number
  /** The size of the model's context window, in tokens. */
  window?: number
  /** `tokens` over `window`: a whole number, rounded down. */
  percent?: number
}

export type BaseUsage<Window = UsageWindow> = {
  /**
   * The live windows. A window is absent between its reset and the next response, and before its first reading:
   * absent means unknown, not 0%.
   */
  rateLimits: Window[]
  context: UsageContext
  /** The session's cost so far. It can fall, as it does on /clear. */
  cost?: { usd: number }
}

export type UsageCause = 'turn' | 'reset' | 'refresh' | 'background'

/** One change in usage. It is advisory: a listener cannot block, delay or end a run. */
export type UsageEvent<Usage, Part> = Usage & {
  /** What the event before this one reported. Absent on the first. */
  previous?: Usage
  changed: Part[]
  cause: UsageCause
}
