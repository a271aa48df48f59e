// Each kind of Redis client, and `--redis`, on real servers.
import { createClient, createClientPool, createCluster, createSentinel, RESP_TYPES } from 'redis'
import { expect, it } from 'vitest'
import { findFreePort } from '../../scripts/lib/redis-server.js'
import { redisStore } from '../../src/account/stores/redis.js'
import { captureWarnings, openClient, waitUntil } from '../account-harness.js'
import { callBash } from '../budget-harness.js'
import { addClaudeToPath, LONG_TASK, PRINT_COMMAND, runClaude, runCommand, startPlan } from '../run/harness.js'
import { connectClient, startServer } from './harness.js'

/** The rules in docs/account.md. */
const KEY_RULES = '~agent-sdk-rate-limits:account:* +eval +get +set +time +scan +del'
const CHANNEL_RULES = '&agent-sdk-rate-limits:account:* +publish +subscribe +unsubscribe'

/** Returns two clients of an account, after each has seen a reading of the other. */
async function expectSharing(createRedisClient, name = 'work') {
  const openOne = async () => openClient(redisStore(await createRedisClient()), name)
  const [first, second] = [await openOne(), await openOne()]
  await first.report(5)
  await waitUntil(second.getPercents).toEqual({ five_hour: 5 })
  await second.report(6)
  await waitUntil(first.getPercents).toEqual({ five_hour: 6 })
  return { first, second }
}

it('keyPrefix keeps two tenants apart', async () => {
  const { url, admin } = await startServer()
  const warnings = captureWarnings()
  await expectSharing(() => connectClient(createClient({ url, keyPrefix: 'one:' })))
  const other = await openClient(redisStore(await connectClient(createClient({ url, keyPrefix: 'two:' }))))
  expect({ percents: other.getPercents(), warnings }).toEqual({ percents: {}, warnings: [] })
  expect(await admin.keys('one:*')).toEqual(['one:agent-sdk-rate-limits:account:work'])
})

it('follows a type mapping', async () => {
  const { url } = await startServer()
  const typeMapping = { [RESP_TYPES.NUMBER]: String, [RESP_TYPES.BLOB_STRING]: Buffer }
  await expectSharing(() => connectClient(createClient({ url, commandOptions: { typeMapping } })))
})

it.each([
  ['the documented rules', `${KEY_RULES} ${CHANNEL_RULES}`, []],
  ['no channel permission', KEY_RULES, Array(2).fill(expect.stringContaining('once a second'))],
])('shares for a user with %s', async (_name, rules, expectedWarnings) => {
  const { url } = await startServer([], `user limited on >secret ${rules}`)
  const warnings = captureWarnings()
  await expectSharing(() => connectClient(createClient({ url, username: 'limited', password: 'secret' })))
  expect(warnings).toEqual(expectedWarnings)
})

it('shares through a cluster, whichever node has the key', async () => {
  const nodes = []
  for (const slots of [
    ['0', '8000'],
    ['8001', '16383'],
  ]) {
    const busPort = String(await findFreePort())
    const node = await startServer(['--cluster-enabled', 'yes', '--cluster-port', busPort])
    await node.admin.sendCommand(['CLUSTER', 'ADDSLOTSRANGE', ...slots])
    await nodes[0]?.admin.sendCommand(['CLUSTER', 'MEET', '127.0.0.1', String(node.port), busPort])
    nodes.push(node)
  }
  for (const { admin } of nodes) await waitUntil(() => admin.clusterInfo(), 30_000).toContain('cluster_state:ok')
  const warnings = captureWarnings()
  for (const name of 'abcd')
    await expectSharing(() => connectClient(createCluster({ rootNodes: [{ url: nodes[0].url }] })), name)
  for (const { admin } of nodes) expect(await admin.dbSize()).toBeGreaterThan(0)
  expect(warnings).toEqual([])
})

it('shares through Sentinel, also after a failover', async () => {
  const primary = await startServer(['--repl-diskless-sync-delay', '0'])
  const replica = await startServer(['--replicaof', '127.0.0.1', String(primary.port)])
  await waitUntil(() => replica.admin.info('replication')).toContain('master_link_status:up')
  const config = `sentinel monitor main 127.0.0.1 ${primary.port} 1\nsentinel down-after-milliseconds main 500\n`
  const { port, admin } = await startServer(['--sentinel'], config)
  await waitUntil(() => admin.info('sentinel')).toContain('slaves=1')
  captureWarnings()
  const options = { name: 'main', sentinelRootNodes: [{ host: '127.0.0.1', port }] }
  const { first, second } = await expectSharing(() => connectClient(createSentinel(options)))
  await primary.stop()
  await first.report(7)
  await waitUntil(second.getPercents, 40_000).toEqual({ five_hour: 7 })
})

it('throws at once for what cannot work', () => {
  expect(() => redisStore('redis://127.0.0.1')).toThrow(/createClient/)
  expect(() => redisStore(createClientPool())).toThrow(/createClient/)
})

it('--redis is the store of run and usage, and its password is never printed', async () => {
  const { port } = await startServer([], `user limited on >secret ${KEY_RULES} ${CHANNEL_RULES}`)
  const url = `redis://limited:secret@127.0.0.1:${port}`
  const mock = await startPlan(80, [callBash('true', { repeat: 9 })])
  const run = await runCommand(mock, [
    'run',
    'work',
    '--redis',
    url,
    '--max',
    '90',
    '--label',
    'a',
    '--',
    ...PRINT_COMMAND,
  ])
  expect({ code: run.code, requests: mock.countRequests() }).toEqual({ code: 75, requests: 2 })
  const usage = await runCommand(mock, ['usage', 'work', '--by-label', '--json'], {
    AGENT_SDK_RATE_LIMITS_REDIS_URL: url,
  })
  expect(JSON.parse(usage.stdout)).toMatchObject({
    rateLimits: [{ percentUsed: 90 }],
    byLabel: { five_hour: { labels: { a: expect.any(Number) } } },
  })
  expect((await runCommand(mock, ['usage', '--list', '--redis', url])).stdout).toBe('work\n')
  expect((await runCommand(mock, ['usage', '--list'])).stdout).toBe('')
  for (const [badUrl, code] of [
    [url.replace('secret', 'secret2'), 1],
    [url.replace(String(port), String(await findFreePort())), 1],
    [url.replace('redis:', 'http:'), 2],
    [url.replace('secret', 'secret%'), 2],
    [`${url}/secret`, 2],
  ]) {
    const failure = await runCommand(mock, ['usage', 'work', '--redis', badUrl])
    expect(failure).toMatchObject({ code, stdout: '', stderr: expect.not.stringMatching(/secret|\n +at /) })
  }
})

it('an enabled session uses the store that enable was given, and --remove deletes the account', async () => {
  const { port, admin } = await startServer([], `user limited on >secret ${KEY_RULES} ${CHANNEL_RULES}`)
  const store = ['--redis', `redis://limited:secret@127.0.0.1:${port}`]
  const mock = await startPlan(70, LONG_TASK)
  addClaudeToPath(mock)
  expect(await runCommand(mock, ['enable', 'work', '--max', '90', ...store])).toMatchObject({ code: 0, stderr: '' })
  expect([(await runClaude(mock)).stdout, mock.countRequests()]).toEqual([expect.stringContaining('is at 90%'), 4])
  await waitUntil(async () => (await runCommand(mock, ['runs', 'work', ...store])).stdout).toContain('stopped')
  await runCommand(mock, ['disable'])
  expect((await runCommand(mock, ['usage', 'work', '--remove', ...store])).code).toBe(0)
  expect(await admin.keys('*')).toEqual([])
})
