// Runs of the admission controller on one account, each as in a process of its own, with a fake clock.
import { SimulatedAccount } from '../../conformance/mock/account.js'
import { FakeClock } from '../../scripts/simulation/fake-clock.js'
import { AccountClient } from '../../src/account/client.js'
import { SharedAccount } from '../../src/account/shared-account.js'
import { memoryStore } from '../../src/account/stores/memory.js'
import { AdmissionController } from '../../src/budget/admission-controller.js'
import { parseHeaders } from '../../src/sdk/sources/headers.js'
import { parseLimitInfo } from '../../src/sdk/sources/limit-info.js'
import { parseUsageResponse } from '../../src/sdk/sources/usage-response.js'

export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000]
export const [SONNET, OPUS, FABLE] = ['claude-sonnet-4-5', 'claude-opus-4-8', 'claude-fable-5']
export const WAIT = { maxPercent: 90, whenSpent: 'wait' }

const UNITS = { s: SECOND, m: MINUTE, h: HOUR, d: DAY }

/** `windows` and `setup` are as in a fixture's account. A million input tokens cost a dollar here. */
export function createFleet(windows: object, setup = {}) {
  const clock = new FakeClock()
  const startMs = clock.now()
  const resolveTime = (time: string) => startMs + Number.parseFloat(time) * UNITS[time.at(-1)]
  const plan = new SimulatedAccount({ windows, overage: true, ...setup }, resolveTime, clock.now)
  const requests: { atMs: number; percent: number; isPaid: boolean; status: number }[] = []
  const memory = memoryStore()
  const state = { isStoreDown: false, refreshCount: 0, headers: undefined, editUsage: (body) => body }

  function openAccount(isDead = () => false) {
    const addFailure =
      (method) =>
      async (...parameters) => {
        if (state.isStoreDown || isDead()) throw new Error('the store is down')
        return memory[method](...parameters)
      }
    return new SharedAccount(
      'work',
      { read: addFailure('read'), update: addFailure('update'), watch: memory.watch },
      clock,
    )
  }

  function startRun(budget?: object, { model = SONNET, canRefresh = false, label = undefined, ...scope } = {}) {
    let isDead = false
    const client = new AccountClient(openAccount(() => isDead))
    async function refresh() {
      state.refreshCount++
      await clock.sleep(10)
      const report = parseUsageResponse({
        rate_limits_available: true,
        rate_limits: JSON.parse(JSON.stringify(state.editUsage(plan.createUsageBody()))),
      })
      controller.report(report, { startedAtMs: clock.now() - 5, arrivedAtMs: clock.now() })
      await clock.sleep(10)
    }
    const options = { budget, label, hasResponseHeaders: true, refresh: canRefresh ? refresh : undefined }
    const controller = new AdmissionController(client, options)
    const acquire = (promptTokens = 250, more = {}) => controller.acquire({ model, promptTokens, ...scope, ...more })

    /** Sends one request that takes two seconds. Returns the refusal, if there is one. */
    async function send(costUsd = 0.01, more = {}) {
      const outcome = await acquire(costUsd * 1e6, more)
      if (outcome.type === 'refused') return outcome
      const startedAtMs = clock.now()
      const tokens = { input: costUsd * 1e6, cacheRead: 0, cacheWrite: 0, output: 0, ...more.tokens }
      const charge = { ...plan.charge({ model, tokens, ...scope }), ...state.headers }
      requests.push({ atMs: startedAtMs - startMs, percent: charge.usedPercent, ...charge })
      await clock.sleep(SECOND)
      const { info, windows: readings } = parseHeaders(charge.unified, charge.status)
      outcome.report(parseLimitInfo(info, readings), { startedAtMs, arrivedAtMs: clock.now() })
      if (charge.status === 200) outcome.completeReport()
      await clock.sleep(SECOND)
      charge.finish()
      if (charge.status === 200) outcome.settle({ tokens })
      else outcome.release()
      await clock.sleep(10)
      return undefined
    }
    /** Sends up to `count` requests. Returns the refusal that ended them, if one did. */
    async function sendMany(count: number, costUsd = undefined) {
      for (let index = 0; index < count; index++) {
        const refusal = await send(costUsd)
        if (refusal) return refusal
      }
      return undefined
    }
    const kill = () => {
      isDead = true
    }
    return { controller, client, acquire, send, sendMany, kill }
  }

  async function loadAccount() {
    const account = openAccount()
    await account.replica.sync()
    return account
  }

  return {
    clock,
    plan,
    store: memory,
    state,
    requests,
    startRun,
    loadAccount,
    finish: (...work: Promise<unknown>[]) => clock.runUntil(work.length === 1 ? work[0] : Promise.all(work)),
    getElapsedMs: () => clock.now() - startMs,
    countPaid: () => requests.filter(({ isPaid }) => isPaid).length,
  }
}
