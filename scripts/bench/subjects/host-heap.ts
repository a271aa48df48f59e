// Sends a session's host the plugin's messages for 5,000 requests. Prints the heap's megabytes after 1,000 and after all.
import { mkdtempSync } from 'node:fs'
import { resolve } from 'node:path'
import { toScopesVariable } from '../../../src/host/scopes.js'
import { openSessionHost } from '../../../src/host/session-host.js'
import { BENCH_REQUEST, BENCH_TOKENS } from '../workload.js'

const directory = resolve(mkdtempSync('host-'))
const scope = { id: 'run', pid: process.pid, directory, account: 'work', store: { directory }, isInTool: false }
Object.assign(process.env, toScopesVariable([{ ...scope, budget: { maxPercent: 90 } }]))
const host = await openSessionHost(false, false)
const reset = String(Math.floor(Date.now() / 1000) + 18_000)
const heapSizes: number[] = []
for (let index = 1; index <= 5000; index++) {
  const [id, requestId] = [String(index), `req_${index}`]
  const reply = await host.handleMessage({ type: 'admit', id, request: BENCH_REQUEST, canWait: false })
  if (!('type' in reply) || reply.type !== 'admitted') throw new Error(`Request ${id}: ${JSON.stringify(reply)}`)
  const headers = { status: 'allowed', '5h-utilization': String(Math.floor(index / 100) / 100), '5h-reset': reset }
  await host.handleMessage({ type: 'response', id, status: 200, headers, requestId })
  await host.handleMessage({ type: 'settle', requestId, tokens: BENCH_TOKENS })
  if (index !== 1000 && index !== 5000) continue
  globalThis.gc?.()
  heapSizes.push(process.memoryUsage().heapUsed / 1e6)
}
await host.close()
console.log(JSON.stringify(heapSizes))
