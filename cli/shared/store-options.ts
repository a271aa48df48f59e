// The store that `usage` and `run` work on.
import { fileStore, listStoredNames } from '../../src/account/stores/file.js'
import type { CommandStore } from './command-store.js'

export const STORE_OPTIONS = { redis: { type: 'string' } } as const

export async function openStore({ redis }: { redis?: string }): Promise<CommandStore> {
  const url = redis ?? (process.env.AGENT_SDK_RATE_LIMITS_REDIS_URL || undefined)
  if (url !== undefined) return (await import('./redis.js')).connectRedisStore(url)
  return { store: fileStore(), listNames: async () => listStoredNames(), close() {} }
}
