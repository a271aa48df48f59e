// Three sessions take turns: stock, patched, and stock behind a proxy that reads the headers.
import { once } from 'node:events'
import { Agent, createServer, request } from 'node:http'
import type { AddressInfo } from 'node:net'
import { startMock } from '../../../conformance/mock/start.js'
import { runInterleaved } from '../statistics.js'
import { createRisingFixture } from '../workload.js'
import { startConversation } from './conversation.js'

const [WARM_UP, TURNS] = [10, 60]
const [directory = '', version = ''] = process.argv.slice(2)
const createMock = () => startMock(createRisingFixture(WARM_UP + TURNS))
const behindProxy = await createMock()
const agent = new Agent({ keepAlive: true })
const readings: unknown[] = []

// As cheap as a proxy can be: in the consumer's process, kept alive, and without the TLS that a real one needs.
const proxy = createServer((incoming, outgoing) => {
  const { method, headers, url } = incoming
  const forwarded = request(behindProxy.url + url, { method, headers, agent }, (response) => {
    readings.push(response.headers['anthropic-ratelimit-unified-5h-utilization'])
    response.pipe(outgoing.writeHead(response.statusCode ?? 502, response.headers))
  })
  incoming.pipe(forwarded)
})
await once(proxy.listen(0, '127.0.0.1'), 'listening')
const proxyUrl = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`

const stock = await startConversation({ directory, version, route: 'stock' }, await createMock())
const patched = await startConversation({ directory, version, route: 'patched' }, await createMock())
const proxied = await startConversation({ directory, version, route: 'stock' }, behindProxy, proxyUrl)
const turns = await runInterleaved(WARM_UP + TURNS, {
  stock: stock.runTurn,
  patched: patched.runTurn,
  proxied: proxied.runTurn,
})
if (readings.filter(Boolean).length !== turns.length) throw new Error('The proxy missed a response.')
await Promise.all([stock.end(), patched.end(), proxied.end()])
proxy.close()
agent.destroy()
console.log(JSON.stringify(turns.slice(WARM_UP)))
