// The real SDK over a scripted fake CLI, which could not produce this much in reasonable time.
import { EventEmitter } from 'node:events'
import { join } from 'node:path'
import { PassThrough } from 'node:stream'
import { setImmediate as nextTick, setTimeout as sleep } from 'node:timers/promises'
import { pathToFileURL } from 'node:url'
import { Prompts } from '../../../conformance/driver/prompts.js'
import { importSdk } from '../../../conformance/driver/sdk.js'
import { fileStore } from '../../../src/account/stores/file.js'
import { PACKAGE_ROOT } from '../../../src/base/package-root.js'

const [directory = '', version = '', withAccount] = process.argv.slice(2)
const sdk = await importSdk({ directory, version, route: withAccount ? 'imported' : 'patched' })
// The shipped one, since a query takes no account from another copy of the library.
const { openAccount } = await import(pathToFileURL(join(PACKAGE_ROOT, 'dist/library/account.js')).href)
const account = withAccount && (await openAccount('work'))
const resetsAt = Math.floor(Date.now() / 1000) + 18_000
let turns = 0
let changes = 0

function createTurn(): string {
  const unifiedWindows = { five_hour: { utilization: (++turns % 100) / 100, resetsAt } }
  const messages = [
    { type: 'system', subtype: 'init', model: 'mock' },
    { type: 'assistant', parent_tool_use_id: null, message: { id: `msg_${turns}`, usage: { input_tokens: turns } } },
    { type: 'rate_limit_event', rate_limit_info: { status: 'allowed', rateLimitType: 'five_hour', unifiedWindows } },
    { type: 'result', subtype: 'success', total_cost_usd: turns },
  ]
  return messages.map((message) => `${JSON.stringify({ ...message, session_id: 'session' })}\n`).join('')
}

/** Reads turns until `isEnough` says so, given the count of messages so far, then closes the query. */
async function runQuery(isEnough: (messages: number) => Promise<boolean>): Promise<void> {
  const [stdin, stdout] = [new PassThrough().resume(), new PassThrough()]
  const cli = Object.assign(new EventEmitter(), { stdin, stdout, killed: false, exitCode: null as number | null })
  const kill = (): void => {
    cli.exitCode = 0
    stdout.end()
    cli.emit('exit', 0, null)
  }
  stdin.once('end', kill)
  const options = { spawnClaudeCodeProcess: () => Object.assign(cli, { kill }), rateLimits: { account } }
  const query = sdk.query({ prompt: new Prompts(), options })
  query.sessionUsage?.onChange(() => changes++)
  query.sessionUsage?.onThreshold(90, () => {})
  let messages = 0
  stdout.write(createTurn())
  for await (const { type } of query) {
    messages++
    if (type !== 'result') continue
    if (await isEnough(messages)) break
    stdout.write(createTurn())
  }
  await nextTick()
}

async function measureHeapMegabytes(): Promise<number> {
  // The SDK keeps a closed process for a few seconds, to check that it exits.
  await sleep(8000)
  globalThis.gc?.()
  return process.memoryUsage().heapUsed / 1e6
}

const afterMessages: number[] = []
const checkpoints = withAccount ? [1] : [100_000, 1_000_000]
await runQuery(async (messages) => {
  if (messages >= (checkpoints[afterMessages.length] ?? 0)) afterMessages.push(await measureHeapMegabytes())
  return afterMessages.length === checkpoints.length
})

const afterQueries: number[] = []
const bytes: (number | undefined)[] = []
for (let count = 1; count <= 10_000; count++) {
  await runQuery(async () => true)
  if (count !== 1000 && count !== 10_000) continue
  afterQueries.push(await measureHeapMegabytes())
  bytes.push((await fileStore().read('work'))?.length)
}
if (changes !== turns) throw new Error(`${turns} turns gave ${changes} usage events.`)
console.log(JSON.stringify({ afterMessages, afterQueries, bytes }))
