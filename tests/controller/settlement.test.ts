// The interceptor's messages, through its adapter.
import { expect, it, vi } from 'vitest'
import { InterceptorAdapter } from '../../src/adapters/interceptor/adapter.js'
import { getTotal, toCost } from '../../src/estimate/cost.js'
import { createFleet, MINUTE, SONNET } from './harness.js'

const createTokens = (output: number) => ({ input: 0, cacheRead: 0, cacheWrite: 0, output })
const getWeight = (output: number) => getTotal(toCost(SONNET, { output }))

async function startSession(budget = {}) {
  const fleet = createFleet({ five_hour: { perResponse: 0 } })
  const run = fleet.startRun(budget)
  const adapter = new InterceptorAdapter([run], { clock: fleet.clock })
  const send = (message) => fleet.finish(adapter.handleMessage(message))
  async function begin(id: string, request = {}, response = {}) {
    await send({
      type: 'admit',
      id,
      request: { model: SONNET, promptTokens: 0, conversation: id, ...request },
      canWait: true,
    })
    const { unified } = fleet.plan.charge({ tokens: createTokens(0) })
    return send({ type: 'response', id, status: 200, headers: unified, ...response })
  }
  const getState = () => {
    const { estimate, leases } = run.client.record
    return { leaseCount: leases.length, total: estimate.costs.reduce((total, cost) => total + getTotal(cost), 0) }
  }
  return { fleet, adapter, send, begin, getState }
}

it('settlement: a report ends the request that it names, however long that takes, and counts once', async () => {
  const { fleet, send, begin, getState } = await startSession()
  await begin('a', {}, { requestId: 'first' })
  await begin('b', {}, { requestId: 'second' })
  await fleet.clock.advance(10 * MINUTE)
  expect(getState()).toEqual({ leaseCount: 2, total: 0 })
  for (const requestId of ['second', 'second', 'unknown'])
    await send({ type: 'settle', requestId, tokens: createTokens(9000) })
  expect(getState()).toEqual({ leaseCount: 1, total: getWeight(9000) })
})

it("settlement: without request ids, a report is for its agent's response", async () => {
  const { send, begin, getState } = await startSession()
  await begin('a')
  await begin('b', { agent: 'x' })
  for (const agent of ['x', 'x']) await send({ type: 'settle', agent, tokens: createTokens(9000) })
  expect(getState()).toEqual({ leaseCount: 1, total: getWeight(9000) })
})

it('settlement: without request ids, each of two responses in a row gets its own report', async () => {
  const { send, begin, getState } = await startSession()
  for (const [id, output] of Object.entries({ a: 9000, b: 1000 })) {
    await begin(id)
    await send({ type: 'settle', tokens: createTokens(output) })
  }
  expect(getState()).toEqual({ leaseCount: 0, total: expect.closeTo(getWeight(10_000), 9) })
})

it('settlement: a request that is not reported counts at its prediction, until a late report corrects that', async () => {
  const { send, begin, getState } = await startSession()
  await begin('a')
  await send({ type: 'complete' })
  expect(getState()).toEqual({ leaseCount: 0, total: getWeight(500) })
  await send({ type: 'settle', tokens: createTokens(9000) })
  expect(getState().total).toBeCloseTo(getWeight(9000), 9)
})

it('a settlement and the admission that follows it at once share one write', async () => {
  const fleet = createFleet({ five_hour: { perResponse: 0 } })
  const run = fleet.startRun({})
  await fleet.finish(run.send())
  const admission = await fleet.finish(run.controller.acquire({ model: SONNET }))
  const update = vi.spyOn(fleet.store, 'update')
  admission.settle({ tokens: createTokens(10) })
  await fleet.finish(run.controller.acquire({ model: SONNET }))
  expect(update.mock.calls.filter(([name]) => name === 'work')).toHaveLength(1)
})

it('settlement: a rejected request costs nothing, and a throttled one is not sent again in place', async () => {
  const { begin, getState } = await startSession({ whenSpent: 'wait' })
  expect(await begin('a', {}, { status: 429, headers: {} })).toEqual({ shouldRetry: false })
  expect(getState()).toEqual({ leaseCount: 0, total: 0 })
})
