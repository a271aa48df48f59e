import { EventEmitter, once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { getErrorMessage } from '../../src/base/errors.js'
import { findUnmetReason } from '../capabilities.js'
import type { Fixture, Step } from '../fixture/schema.js'
import { PAST_RESET_MS } from '../mock/handlers.js'
import type { Mock } from '../mock/public-types.js'
import { Script } from '../mock/script.js'
import { serveScript } from '../mock/start.js'
import { createCallbackOptions, simulateBusyHost } from './callbacks.js'
import { createProbePlugins, createRequestProbe, ModProbe } from './mod-probe.js'
import { Prompts } from './prompts.js'
import type { Recording, StepRecord, UsageChange } from './recording.js'
import { createMockOptions, importSdk, openQuery, type Query, type SdkUnderTest } from './sdk.js'

const STEP_TIMEOUT_MS = 90_000

const createEmptyStep = (): StepRecord => ({
  messages: [],
  changes: [],
  modChanges: [],
  requestRecords: [],
  alerts: [],
  callbacks: [],
  pulls: 0,
  requests: 0,
  endedAtMs: 0,
})

function applyTimeout<Result>(work: Promise<Result>, what: string): Promise<Result> {
  const timeout = sleep(STEP_TIMEOUT_MS, undefined, { ref: false }).then(() => {
    throw new Error(`${what} took more than ${STEP_TIMEOUT_MS / 1000} s`)
  })
  return Promise.race([work, timeout])
}

const countExpected = ({ expect = [] }: Step, field: 'modChanges' | 'requestRecords'): number =>
  Math.max(0, ...expect.map((expectation) => expectation[field]?.length ?? 0))

function createQueryOptions(fixture: Fixture, mock: Mock, { route }: SdkUnderTest) {
  const options = createMockOptions(mock)
  if (fixture.switch) options.env.AGENT_SDK_RATE_LIMITS = fixture.switch
  if (fixture.mod) options.env.CLAUDE_CODE_ENABLE_FUNCTION_HOOKS = '1'
  const rateLimits = fixture.budget ? { ...fixture.rateLimits, budget: fixture.budget } : fixture.rateLimits
  const plugins = [
    ...(fixture.mod ? createProbePlugins(route === 'stock', mock.home) : []),
    ...(fixture.steps.some((step) => countExpected(step, 'requestRecords') > 0) ? [createRequestProbe(mock.home)] : []),
  ]
  const settings = fixture.disablesPlugins ? { disableAllHooks: true } : undefined
  return {
    ...options,
    rateLimits,
    settings,
    ...(plugins.length > 0 && { plugins }),
  }
}

/** Reads one query to its end as a consumer, and records its output under the current step. */
class Consumer {
  record = createEmptyStep()
  thrown: string | undefined
  readonly ended: Promise<void>
  readonly #arrivals = new EventEmitter()

  constructor(query: Query, thresholds: readonly number[]) {
    // Every replay runs with listeners that throw and reject, which must make no difference.
    query.sessionUsage?.onChange(() => {
      throw new Error('a listener that throws')
    })
    query.sessionUsage?.onChange(() => Promise.reject(new Error('a listener that rejects')))
    query.sessionUsage?.onChange(() => new Promise(() => {}))
    query.sessionUsage?.onChange((change) => this.record.changes.push(change))
    for (const threshold of thresholds)
      query.sessionUsage?.onThreshold(threshold, (alert) => this.record.alerts.push(alert))
    this.ended = this.#readMessages(query)
  }

  async waitForMessage(type: string): Promise<void> {
    const isEnded = await Promise.race([once(this.#arrivals, `message ${type}`), this.ended.then(() => true)])
    if (isEnded === true) throw new Error(`the query ended before its ${type} message: ${this.thrown ?? 'no error'}`)
  }

  async #readMessages(query: Query): Promise<void> {
    try {
      for await (const message of query) {
        this.record.messages.push(message)
        this.#arrivals.emit(`message ${message.type}`)
      }
    } catch (error) {
      this.thrown = getErrorMessage(error)
    }
  }
}

/** A step's parts run in this order: start the refresh, run the turn, await the refresh, wait. */
async function playStep(step: Step, query: Query, consumer: Consumer, prompts: Prompts, mock: Mock): Promise<void> {
  const refreshing = step.refresh ? query.sessionUsage?.refresh() : undefined
  if (step.prompt) prompts.send(step.prompt)
  if (step.prompt || step.responses?.length) {
    const interrupting = step.interrupt && consumer.waitForMessage('assistant').then(() => query.interrupt())
    await applyTimeout(Promise.all([consumer.waitForMessage('result'), interrupting]), 'the turn')
  }
  if (refreshing) consumer.record.refresh = await applyTimeout(refreshing, 'refresh()')
  if (step.waitUntil) await sleep(mock.timeOf(step.waitUntil) + PAST_RESET_MS - Date.now())
}

/** Replays a fixture through the real SDK and its real CLI. Steps that the release cannot run are left out. */
export async function recordFixture(fixture: Fixture, sdk: SdkUnderTest): Promise<Recording> {
  const steps = fixture.steps.map((step): Step => (findUnmetReason(sdk.version, step.needs) ? {} : step))
  const script = new Script({ ...fixture, steps })
  const mock = await serveScript(fixture, script, { isPaced: true })
  let consumer: Consumer
  const options = {
    ...createQueryOptions(fixture, mock, sdk),
    ...(fixture.callbacks && createCallbackOptions(() => consumer.record)),
  }
  const stopBusyHost = fixture.callbacks ? simulateBusyHost() : undefined
  const optionsBefore = JSON.stringify(options)
  const probe = new ModProbe<UsageChange>(mock.home, 'usage-change')
  const requestProbe = new ModProbe<object>(mock.home, 'request')
  const prompts = new Prompts()
  const records: StepRecord[] = []
  const outcome: Pick<Recording, 'thrown' | 'error'> = {}
  let query: Query | undefined

  try {
    const prompt = fixture.oneShot ? (fixture.steps[0]?.prompt ?? '') : prompts
    const entries = await importSdk(fixture.budget ? { ...sdk, route: 'imported' } : sdk, fixture.importFrom)
    query = await openQuery(entries, fixture.entry, prompt, options)
    consumer = new Consumer(query, fixture.thresholds ?? [])
    for (const [index, step] of steps.entries()) {
      if (index > 0) consumer.record = createEmptyStep()
      records.push(consumer.record)
      script.markMilestone(`step ${index}`)
      await playStep(step, query, consumer, prompts, mock)
      if (fixture.mod) consumer.record.modChanges.push(...(await probe.takeEvents(countExpected(step, 'modChanges'))))
      consumer.record.requestRecords = await requestProbe.takeEvents(countExpected(step, 'requestRecords'))
      if (index === steps.length - 1) {
        prompts.end()
        await applyTimeout(consumer.ended, 'ending the query')
        consumer.record.modChanges.push(...(await probe.takeEvents(0)))
      }
      // Copied first: current() would expire a window itself, and so hide a timer that never ran.
      const seen = structuredClone(consumer.record)
      const refreshCount = mock.exchanges.filter(({ kind }) => kind === 'usage').length
      const total = mock.exchanges.filter(({ request }) => request === 'POST /v1/messages').length
      const requests = records.slice(0, index).reduce((left, earlier) => left - earlier.requests, total)
      records[index] = {
        ...seen,
        pulls: refreshCount,
        requests,
        endedAtMs: Date.now(),
        current: query.sessionUsage?.current(),
      }
    }
    outcome.thrown = consumer.thrown
  } catch (error) {
    outcome.error = getErrorMessage(error)
  }
  stopBusyHost?.()
  query?.close()
  await mock.close()
  return {
    ...outcome,
    steps: records,
    exchanges: mock.exchanges,
    instants: script.timeline.instants,
    home: mock.home,
    areOptionsIntact: JSON.stringify(options) === optionsBefore,
  }
}
