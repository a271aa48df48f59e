import { createRequire } from 'node:module'
import pTimeout from 'p-timeout'
import { KEY_PREFIX, redisStore } from '../account/stores/redis.js'
import { getErrorMessage, UsageError, UserError } from '../base/errors.js'
import type { CommandStore, RedisLocation } from './store-types.js'

const CONNECT_TIMEOUT_MS = 5000
const RECONNECT_DELAY_MS = 500
const URL_HINT =
  '--redis and AGENT_SDK_RATE_LIMITS_REDIS_URL take a URL such as redis://user:password@127.0.0.1:6379/0.'

/** No error names more of `url` than its host, because it can contain a password. */
export async function connectRedisStore(location: RedisLocation): Promise<CommandStore> {
  const { url, modulePath } = location
  if (!/^rediss?:\/\//.test(url)) throw new UsageError(URL_HINT)
  const redis: typeof import('redis') = createRequire(modulePath)(modulePath)
  let hasConnected = false
  let client: ReturnType<typeof redis.createClient>
  try {
    client = redis.createClient({ url, socket: { reconnectStrategy: () => hasConnected && RECONNECT_DELAY_MS } })
  } catch {
    throw new UsageError(URL_HINT)
  }
  const store = redisStore(client)
  const close = (): void => void (client.isOpen && client.destroy())
  try {
    await pTimeout(client.connect(), { milliseconds: CONNECT_TIMEOUT_MS })
  } catch (error) {
    close()
    throw new UserError(
      `Cannot connect to Redis at ${new URL(url).host}: ${getErrorMessage(error) || 'the connection failed'}.`,
    )
  }
  hasConnected = true
  const listNames = async (): Promise<string[]> => {
    const keys = new Set<string>()
    for await (const page of client.scanIterator({ MATCH: `${KEY_PREFIX}*` }))
      for (const key of [page].flat()) keys.add(key)
    return [...keys].map((key) => key.slice(KEY_PREFIX.length)).sort()
  }
  const remove = async (name: string): Promise<void> => void (await client.del(KEY_PREFIX + name))
  return { store, location, listNames, remove, close }
}
