import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { request } from 'node:http'
import { expect, it, onTestFinished } from 'vitest'
import { startMock } from '../testing.js'
import { SimulatedAccount } from './account.js'

async function startWithClient(responses, more = {}) {
  const mock = await startMock({ formatVersion: 1, steps: [{ prompt: 'hi', responses }], ...more })
  onTestFinished(() => mock.close())
  const sendRequest = (body) =>
    fetch(`${mock.url}/v1/messages`, { method: 'POST', body: JSON.stringify({ messages: [], ...body }) })
  return { mock, sendRequest }
}

it('responds in order, streamed or not, then reports that the script has ended', async () => {
  const { sendRequest } = await startWithClient([{ text: 'one', chunks: 3 }, { text: 'two' }, { status: 429 }])
  expect((await (await sendRequest({ stream: true })).text()).match(/"text":"one"/g)).toHaveLength(3)
  expect(await (await sendRequest()).json()).toMatchObject({ content: [{ text: 'two' }] })
  expect(await (await sendRequest()).json()).toMatchObject({ error: { type: 'rate_limit_error' } })
  expect(await (await sendRequest()).json()).toMatchObject({
    error: { message: expect.stringContaining('no response left') },
  })
})

it('gives one relative time one instant, in headers and in the usage endpoint', async () => {
  const usageEndpoint = [{ body: { five_hour: { resets_at: '+1h+1.9s' } } }]
  const { mock, sendRequest } = await startWithClient([{ unified: { reset: '+1h' } }], { usageEndpoint })
  const reset = Number((await sendRequest()).headers.get('anthropic-ratelimit-unified-reset'))
  const usage = await (await fetch(`${mock.url}/api/oauth/usage`)).json()
  expect(reset - Date.now() / 1000).toBeCloseTo(3600, -2)
  expect(Date.parse(usage.five_hour.resets_at)).toBe(reset * 1000 + 1900)
})

it('records an unknown path and refuses to tunnel, even to itself', async () => {
  const { mock } = await startWithClient([])
  const { host, port } = new URL(mock.url)
  expect((await fetch(`${mock.url}/elsewhere?secret=1`)).status).toBe(404)
  const [response, socket] = await once(
    request({ host: '127.0.0.1', port, method: 'CONNECT', path: host }).end(),
    'connect',
  )
  socket.destroy()
  expect(response.statusCode).toBe(403)
  expect(mock.exchanges.map((exchange) => [exchange.kind, exchange.request])).toEqual([
    ['unknown', 'GET /elsewhere'],
    ['unknown', `CONNECT ${host}`],
  ])
})

it('builds its environment from nothing, and removes its home', async () => {
  process.env.ANTHROPIC_AUTH_TOKEN = 'mine'
  onTestFinished(() => delete process.env.ANTHROPIC_AUTH_TOKEN)
  const mock = await startMock('low-usage')
  expect(mock.env).toMatchObject({ HOME: mock.home, CLAUDE_CODE_OAUTH_TOKEN: 'dummy' })
  expect(mock.env).not.toHaveProperty('ANTHROPIC_AUTH_TOKEN')
  await mock.close()
  expect(existsSync(mock.home)).toBe(false)
})

it('routes by prompt, so that sessions do not swap responses', async () => {
  const steps = [
    { prompt: 'A', responses: [{ text: 'a1', repeat: 2 }, { text: 'a2' }] },
    { prompt: 'B', responses: [{ text: 'b1' }] },
  ]
  const { sendRequest } = await startWithClient([], { routeByPrompt: true, steps })
  const requestText = async (...turns) => {
    const messages = turns.map((content) => ({ role: content === '.' ? 'assistant' : 'user', content }))
    return (await (await sendRequest({ messages })).json()).content?.[0].text
  }
  const conversations = [
    ['B'],
    ['A'],
    ['A'],
    ['A', '.', 'result', '.', 'result'],
    ['A', '.', 'B'],
    ['B', '.', 'result'],
    ['C'],
  ]
  expect(await Promise.all(conversations.map((turns) => requestText(...turns)))).toEqual([
    'b1',
    'a1',
    'a1',
    'a2',
    'b1',
    undefined,
    undefined,
  ])
})

it.each([
  [false, 429],
  [true, 200],
])('simulates an account that fills and resets (overage: %s)', async (overage, statusWhenFull) => {
  const account = { windows: { five_hour: { percent: 96, perResponse: 2 } }, overage }
  const { mock, sendRequest } = await startWithClient([{ repeat: 9 }], { account })
  const readNext = async () => {
    const { status, headers } = await sendRequest()
    return {
      status,
      utilization: headers.get('anthropic-ratelimit-unified-5h-utilization'),
      isPaid: mock.exchanges.at(-1).isPaid,
    }
  }
  expect(await readNext()).toEqual({ status: 200, utilization: '0.98', isPaid: false })
  expect(await readNext()).toEqual({ status: 200, utilization: '1', isPaid: false })
  expect(await readNext()).toEqual({ status: statusWhenFull, utilization: '1', isPaid: overage })
  expect((await (await fetch(`${mock.url}/api/oauth/usage`)).json()).five_hour.utilization).toBe(100)
  mock.account.set('five_hour', 100, Date.now() - 1000)
  expect(await readNext()).toEqual({ status: 200, utilization: '0.02', isPaid: false })
})

it('simulates a meter that charges by tokens at the end, shows whole points, steps back and takes other use', async () => {
  const windows = { seven_day: { percent: 10, perMillionTokens: 10 } }
  const tokens = { input: 0, cacheWrite: 50_000, output: 10_000 }
  const responses = [
    { tokens, repeat: 3 },
    { tokens, stepsBack: true },
  ]
  const { mock, sendRequest } = await startWithClient(responses, {
    account: { windows, chargeAt: 'end', wholePoints: true },
  })
  const readings = []
  for (let count = 0; count < 4; count++) {
    const response = await sendRequest()
    await response.text()
    expect(response.headers.has('anthropic-ratelimit-unified-5h-utilization')).toBe(false)
    readings.push(response.headers.get('anthropic-ratelimit-unified-7d-utilization'))
  }
  expect({ readings, percent: mock.account.percentOf('seven_day') }).toEqual({
    readings: ['0.1', '0.11', '0.13', '0.13'],
    percent: 16,
  })

  let nowMs = 0
  const account = new SimulatedAccount(
    { windows: { five_hour: { elsewherePerHour: 6 } } },
    () => 1e9,
    () => nowMs,
  )
  expect(account.percentOf('five_hour')).toBe(0)
  nowMs += 1_800_000
  expect(account.percentOf('five_hour')).toBe(3)
})
