/** One request the mock received. Never its body or credentials. */
export type Exchange = {
  /** `side` is a call the CLI makes for itself, such as for a title. `unknown` was refused. */
  kind: 'scripted' | 'unscripted' | 'side' | 'usage' | 'unknown'
  request: string
  status: number
  /** The headers the mock sent. */
  headers: Record<string, string>
  step?: number
  /** The subagent that sent the request. */
  agent?: string
  /** When the request arrived, in epoch milliseconds. */
  atMs: number
  /** Whether the simulated account served it from paid overage. */
  isPaid?: boolean
  /** The exact usage of the simulated account's first window when the request began. */
  usedPercent?: number
}
