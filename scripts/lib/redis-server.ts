import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { type AddressInfo, createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

export async function findFreePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address() as AddressInfo
  await once(server.close(), 'close')
  return port
}

/** Starts an empty server on loopback. `options` are further arguments, and `config` the text of its file. Resolves with a function that kills it. */
export async function startRedis(port: number, options: string[] = [], config = ''): Promise<() => Promise<void>> {
  const command = ['redis-server', 'valkey-server'].find((name) => spawnSync(name, ['--version']).status === 0)
  if (!command) throw new Error('This needs redis-server or valkey-server on PATH, from Debian or conda-forge.')
  const directory = mkdtempSync(join(tmpdir(), 'rate-limits-redis-'))
  writeFileSync(join(directory, 'redis.conf'), config)
  const address = ['--port', String(port), '--bind', '127.0.0.1']
  const server = spawn(command, [join(directory, 'redis.conf'), ...address, ...options], { cwd: directory })
  const exited = once(server, 'exit')
  let log = ''
  await new Promise<void>((resolve, reject) => {
    server.stdout.on('data', (chunk) => {
      log += chunk
      if (/Ready to accept connections|Sentinel ID is/.test(log)) resolve()
    })
    void exited.then(() => reject(new Error(`${command} ended:\n${log}`)))
  })
  return async () => {
    server.kill('SIGKILL')
    await exited
    rmSync(directory, { recursive: true, force: true })
  }
}
