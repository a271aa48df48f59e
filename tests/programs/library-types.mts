// Only type-checked. Each expected error proves that the type beside it has not decayed to `any`.
import type * as stock from '@anthropic-ai/claude-agent-sdk'
import { type Budget, memoryStore, openAccount, pace, prewarm, type Query, query, startup } from 'agent-sdk-rate-limits'
import type { Account } from 'agent-sdk-rate-limits/account'
import { modPath, type UsageChange } from 'agent-sdk-rate-limits/mod'
import { redisStore } from 'agent-sdk-rate-limits/redis'
import { startMock } from 'agent-sdk-rate-limits/testing'
import { createClient, createCluster, createSentinel } from 'redis' // newest only
import fixture from './fixture.json' with { type: 'json' }

const account: Account = await openAccount('work', { store: memoryStore() })
const budget = { maxPercent: { five_hour: 90, seven_day_opus: 70 }, whenSpent: 'wait' } as const
// @ts-expect-error
export const misnamed: Budget = { maxPercent: { weekly: 90 } }
// @ts-expect-error
query({ prompt: 'hi', options: { maxTurns: 'one' } })
// @ts-expect-error
redisStore('redis://127.0.0.1')
redisStore(await createClient().connect()) // newest only
redisStore(createCluster({ rootNodes: [] })) // newest only
redisStore(createSentinel({ name: 'primary', sentinelRootNodes: [] })) // newest only

const q: Query = query({ prompt: 'hi', options: { maxTurns: 1, rateLimits: { account, budget, label: 'nightly' } } })
q.sessionUsage.onChange(
  ({ budget, rateLimits }) => budget?.state === 'waiting' && rateLimits.map((window) => pace(window)?.runsOutAt),
)
q.sessionUsage.setBudget({ maxPercent: 95, maxAheadOfPace: { seven_day: 5 }, maxRunPercent: 10 })
q.sessionUsage.current().runUsage.five_hour?.toFixed()
account.getUsageByLabel().five_hour?.unattributed.toFixed()
// @ts-expect-error
q.sessionUsage.current().runUsage.five_hour?.length
for await (const message of q) {
  if (message.type === 'result' && message.subtype === 'error_plan_budget') message.budget_stop.state.toUpperCase()
  if (message.type === 'rate_limits_snapshot') message.rate_limits.five_hour?.used_percentage.toFixed()
  if (message.type === 'rate_limit_event') message.rate_limit_info.buckets?.five_hour?.utilization.toFixed()
  // @ts-expect-error
  message.rate_limits
}

export const plain: stock.Query = query({ prompt: 'hi', options: { rateLimits: { account, snapshots: false } } })
// @ts-expect-error
export const widened: stock.Query = q
export const warm: Query = (await startup({ options: { rateLimits: { budget } } })).query('hi') // newest only
export const spare: Query = (await prewarm()).claim({ prompt: 'hi', options: { cwd: '.' } }) // newest only

export const cause = (change: UsageChange): string => change.cause + modPath
await startMock(fixture)
await startMock({ formatVersion: 1, steps: [{ responses: [{ status: 429 }] }] })
// @ts-expect-error
await startMock({ formatVersion: 2, steps: [] })
// @ts-expect-error
await startMock({ formatVersion: 1, steps: [{ responses: [{ status: 'bad' }] }] })
