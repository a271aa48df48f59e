import { createClient } from 'redis'
import { onTestFinished } from 'vitest'
import { findFreePort, startRedis } from '../../scripts/lib/redis-server.js'
import { redisStore } from '../../src/account/stores/redis.js'

export async function connectClient(client) {
  await client.on('error', () => {}).connect()
  onTestFinished(() => client.isOpen && client.destroy())
  return client
}

export async function startServer(options: string[] = [], config = '') {
  const port = await findFreePort()
  let stop = await startRedis(port, options, config)
  onTestFinished(() => stop())
  const url = `redis://127.0.0.1:${port}`
  return {
    port,
    url,
    admin: await connectClient(createClient({ url, socket: { reconnectStrategy: false } })),
    createStore: async () => redisStore(await connectClient(createClient({ url }))),
    stop: () => stop(),
    async restart() {
      stop = await startRedis(port, options, config)
    },
  }
}
