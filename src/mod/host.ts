// The part of the function-hooks API that the plugin uses.
import type { Usage } from './public-types.js'

export type HostUsage = {
  rateLimits?: { kind: string; percentUsed?: number; resetsAt?: string }[]
  context?: { tokens?: number; window?: number }
  cost?: { usd: number }
}

export type Engine = {
  session: { usage(): Promise<HostUsage> }
  clock: { now(): number | Promise<number>; after(delayMs: number, callback: () => void): { cancel(): void } }
  usage: Usage
}

type HookInput = { agentId?: string }

type Hook = (engine: Engine, input: HookInput, next: (input: HookInput) => Promise<object>) => Promise<object>

export type On = (name: string, hook: Hook) => void
