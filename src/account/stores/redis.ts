// agent-sdk-rate-limits/redis

import { setTimeout as sleep } from 'node:timers/promises'
import { getBackoffMs } from '../../usage/backoff.js'
import { DOCUMENT_SEPARATOR } from '../documents.js'
import type { AccountStore } from '../public-types.js'

type Subscriber = {
  on(event: 'error', listener: (error: Error) => void): unknown
  subscribe(channel: string, listener: () => void): Promise<unknown>
}

/** The part of a client, cluster or Sentinel client from the package `redis` that the store uses. */
export type RedisClient = Subscriber & {
  readonly isReady: boolean
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>
  unsubscribe(channel: string, listener: () => void): Promise<unknown>
  duplicate(): unknown
}

type Connection = Subscriber & { readonly isOpen: boolean; connect(): Promise<unknown>; unref(): void; destroy(): void }

export const KEY_PREFIX = 'agent-sdk-rate-limits:account:'

// Scripts run on the primary and get their key with the client's prefix. They return only strings, which every type
// mapping keeps convertible.
const READ_SCRIPT = `return redis.call('GET', KEYS[1]) or ''`
/** The server computes the hash, because text that is not valid UTF-8 changes when it is decoded. */
const READ_WITH_HASH_SCRIPT = `local text = redis.call('GET', KEYS[1]) or '' return redis.sha1hex(text) .. text`
const HASH_LENGTH = 40
const KEY_SCRIPT = 'return KEYS[1]'
const TIME_SCRIPT = `return table.concat(redis.call('TIME'), ' ')`
/** Compare-and-swap. Returns `+` on success, or else `-`. A user can lack permission to publish. */
const SWAP_SCRIPT = `
if redis.sha1hex(redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return '-' end
redis.call('SET', KEYS[1], ARGV[2])
redis.pcall('PUBLISH', KEYS[1], '')
return '+'`

/** The lock only prevents conflicts, so it may expire under its holder. Its release needs no permission to delete. */
const LOCK_SCRIPT = `return redis.call('SET', KEYS[1], '', 'NX', 'PX', 250) and '+' or '-'`
const UNLOCK_SCRIPT = `redis.call('SET', KEYS[1], '', 'PX', 1) return ''`

const [FIRST_RETRY_DELAY_MS, MAX_RETRY_DELAY_MS] = [1, 100]
/** How long after a conflict a store takes the lock for each write. */
const CONTENTION_MS = 10_000
const CATCH_UP_INTERVAL_MS = 5000

const NOT_CONNECTED = 'the Redis client is not connected'

type Reject = (error: Error) => void
const pendingByClient = new WeakMap<RedisClient, Set<Reject>>()

/** Returns the client's calls in flight. They are rejected if it loses its connection, since it would queue unsent ones. */
function getPendingCalls(client: RedisClient): Set<Reject> {
  const known = pendingByClient.get(client)
  if (known) return known
  const pending = new Set<Reject>()
  pendingByClient.set(client, pending)
  // Without a listener, a lost connection would also end the process and every conversation in it.
  client.on('error', () => {
    if (!client.isReady) for (const reject of pending) reject(new Error(NOT_CONNECTED))
  })
  return pending
}

/** A plain client cannot both subscribe and run commands under RESP2, so it gets a second connection. */
async function subscribeOnDuplicate(
  client: RedisClient,
  channel: string,
  onChange: () => void,
  onError: (error: unknown) => void,
): Promise<() => void> {
  const connection = client.duplicate() as Connection
  const stop = (): void => void (connection.isOpen && connection.destroy())
  const failure = new Promise<never>((_resolve, reject) => {
    connection.on('error', (error) => reject(new Error(`Redis cannot be reached (${error.message || error.name})`)))
  })
  connection.unref()
  try {
    await Promise.race([failure, connection.connect().then(() => connection.subscribe(channel, onChange))])
  } catch (error) {
    stop()
    throw error
  }
  failure.catch(onError)
  return stop
}

/**
 * Shares usage between machines through Redis or Valkey. The caller connects and closes `client`.
 * @throws {TypeError} Unless `client` is from `createClient`, `createCluster` or `createSentinel` of the package `redis`.
 */
export function redisStore(client: RedisClient): AccountStore {
  if (
    typeof client?.eval !== 'function' ||
    typeof client.duplicate !== 'function' ||
    typeof client.isReady !== 'boolean'
  ) {
    throw new TypeError(
      'redisStore needs a client from createClient(), createCluster() or createSentinel() of the package "redis".',
    )
  }
  const pending = getPendingCalls(client)
  const runScript = (script: string, name: string, ...parameters: string[]): Promise<string> =>
    new Promise((resolve, reject) => {
      if (!client.isReady) throw new Error(NOT_CONNECTED)
      pending.add(reject)
      void client
        .eval(script, { keys: [KEY_PREFIX + name], arguments: parameters })
        .then((reply) => resolve(String(reply)), reject)
        .finally(() => pending.delete(reject))
    })

  let contendedUntilMs = 0
  /** Resolves with the function that releases the lock. */
  async function takeLock(name: string): Promise<() => void> {
    const lockName = `${name}${DOCUMENT_SEPARATOR}lock`
    for (let attempt = 1; (await runScript(LOCK_SCRIPT, lockName)) !== '+'; attempt++) {
      contendedUntilMs = performance.now() + CONTENTION_MS
      await sleep(Math.random() * getBackoffMs(attempt, FIRST_RETRY_DELAY_MS, MAX_RETRY_DELAY_MS))
    }
    return () => void runScript(UNLOCK_SCRIPT, lockName).catch(() => {})
  }

  return {
    read: async (name) => (await runScript(READ_SCRIPT, name)) || undefined,
    async update(name, change) {
      for (;;) {
        // Each conflict repeats `change`, so many writers that only retried would use up the CPU.
        const unlock = performance.now() < contendedUntilMs ? await takeLock(name) : undefined
        try {
          const reply = await runScript(READ_WITH_HASH_SCRIPT, name)
          const [hash, text] = [reply.slice(0, HASH_LENGTH), reply.slice(HASH_LENGTH)]
          if ((await runScript(SWAP_SCRIPT, name, hash, change(text || undefined))) === '+') return
          contendedUntilMs = performance.now() + CONTENTION_MS
        } finally {
          unlock?.()
        }
      }
    },
    async watch(name, onChange, onError) {
      const channel = await runScript(KEY_SCRIPT, name)
      if ('unref' in client) return subscribeOnDuplicate(client, channel, onChange, onError)
      // Cluster and Sentinel clients keep their own connection for subscriptions, and restore it after a failover.
      await client.subscribe(channel, onChange)
      return () => void (async () => client.unsubscribe(channel, onChange))().catch(() => {})
    },
    // A notification that is sent before their subscription is restored is lost without an error.
    catchUpIntervalMs: 'unref' in client ? undefined : CATCH_UP_INTERVAL_MS,
    async now() {
      const [seconds, microseconds] = (await runScript(TIME_SCRIPT, '')).split(' ')
      return Number(seconds) * 1000 + Math.floor(Number(microseconds) / 1000)
    },
  }
}
