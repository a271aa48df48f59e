// The product's interceptor adapter, controller and store, against a simulated meter, with a fake clock.
import { AccountClient } from '../../src/account/client.js'
import { SharedAccount } from '../../src/account/shared-account.js'
import { memoryStore } from '../../src/account/stores/memory.js'
import { InterceptorAdapter } from '../../src/adapters/interceptor/adapter.js'
import type { Messages } from '../../src/adapters/interceptor/protocol.js'
import { AdmissionController } from '../../src/budget/admission-controller.js'
import type { Budget } from '../../src/limits/budget-types.js'
import { FakeClock } from './fake-clock.js'
import { Random } from './random.js'
import type { Request } from './workload.js'

export type MeterModel = {
  /** Returns the mean points of `request` when the window is at `percent`. */
  getPoints(request: Request, percent: number): number
  /** The relative deviation of each request's points. */
  noise?: number
  round?(percent: number): number
  lagMs?: number
  /** How long after the meter has charged a request its process can report its end, as on a busy machine. */
  settlementDelayMs?: number
}

export type SimulationOptions = {
  seed: number
  meter: MeterModel
  window?: 'five_hour' | 'seven_day'
  percent?: number
}

export type TaskOptions = {
  budget?: Budget
  label?: string
  /** The requests that the model makes after a wrap-up note, its summary included. By default it ignores the note. */
  finishRequestCount?: number
}

/** `points` is what the task really used. */
export type TaskResult = {
  points: number
  estimatedPoints: number
  requestCount: number
  hasNote: boolean
  outcome: 'finished' | 'wrapped-up' | 'refused'
}

const FIRST_BYTE_MS = 1500
const OUTPUT_TOKEN_MS = 15
const MAX_TOOL_MS = 4000
const DAY_MS = 86_400_000

export const createListPriceMeter = (pointsPerUsd: number): MeterModel => ({
  getPoints: ({ usd }) => usd * pointsPerUsd,
})

export class Simulation {
  readonly clock = new FakeClock()
  readonly account = new SharedAccount('work', memoryStore(), this.clock)
  readonly window: 'five_hour' | 'seven_day'
  /** The real usage at the start and at the end of each request. */
  readonly starts: { percent: number; atMs: number }[] = []
  readonly ends: { percent: number; atMs: number }[] = []
  percent: number
  readonly #meter: MeterModel
  readonly #random: Random
  readonly #initialPercent: number
  #resetsAtMs: number

  constructor({ seed, meter, window = 'five_hour', percent = 0 }: SimulationOptions) {
    this.window = window
    this.percent = this.#initialPercent = percent
    this.#meter = meter
    this.#random = new Random(seed)
    // The five-hour window is long enough for any one run.
    this.#resetsAtMs = this.clock.now() + (window === 'five_hour' ? 5 : 7) * DAY_MS
  }

  /** Sends `request`, and calls `onHeaders` as its limit headers arrive. Returns the points that it used. */
  async send(
    request: Request,
    onHeaders: (headers: Record<string, string>, reading: number) => unknown,
  ): Promise<number> {
    const { getPoints, noise = 0.2, round = Math.floor, lagMs, settlementDelayMs } = this.#meter
    if (this.clock.now() >= this.#resetsAtMs) [this.percent, this.#resetsAtMs] = [0, this.#resetsAtMs + 7 * DAY_MS]
    const points = getPoints(request, this.percent) * this.#random.nextFactor(noise)
    const shown = lagMs
      ? (this.ends.findLast(({ atMs }) => atMs <= this.clock.now() - lagMs)?.percent ?? this.#initialPercent)
      : this.percent
    const [name, reading] = [this.window === 'five_hour' ? '5h' : '7d', round(shown)]
    const headers = {
      status: 'allowed',
      'overage-status': 'allowed',
      [`${name}-utilization`]: String(reading / 100),
      [`${name}-reset`]: String(this.#resetsAtMs / 1000),
    }
    this.starts.push({ percent: this.percent, atMs: this.clock.now() })
    await this.clock.sleep(FIRST_BYTE_MS)
    await onHeaders(headers, reading)
    await this.clock.sleep(request.tokens.output * OUTPUT_TOKEN_MS)
    this.percent += points
    this.ends.push({ percent: this.percent, atMs: this.clock.now() })
    if (settlementDelayMs) await this.clock.sleep(this.#random.next() * settlementDelayMs)
    return points
  }

  runTool(): Promise<void> {
    return this.clock.sleep(this.#random.next() * MAX_TOOL_MS)
  }

  /** Runs `requests` as one turn, with the messages that the plugin sends. */
  async runTask(requests: Iterable<Request>, { budget, label, finishRequestCount }: TaskOptions): Promise<TaskResult> {
    const client = new AccountClient(this.account)
    const controller = new AdmissionController(client, { budget, label, hasResponseHeaders: true })
    const { handleMessage } = new InterceptorAdapter([{ controller, client }], {
      clock: this.clock,
      followsTurns: true,
    })
    const result: TaskResult = { points: 0, estimatedPoints: 0, requestCount: 0, hasNote: false, outcome: 'finished' }
    let remainingCount = finishRequestCount ?? Number.POSITIVE_INFINITY
    for (const request of requests) {
      const { model, conversation, tokens } = request
      const [id, promptTokens] = [String(result.requestCount), tokens.input + tokens.cacheRead + tokens.cacheWrite]
      let reply: Messages['admit']['reply'] | undefined
      do {
        const shownMessage = reply?.type === 'pending' ? reply.message : undefined
        const message = { id, request: { model, conversation, promptTokens }, canWait: true, shownMessage }
        reply = (await handleMessage({ type: 'admit', ...message })) as Messages['admit']['reply']
      } while (reply.type === 'pending')
      if (reply.type === 'refused') {
        result.outcome = 'refused'
        break
      }
      result.requestCount++
      result.points += await this.send(request, (headers) =>
        handleMessage({ type: 'response', id, status: 200, headers, requestId: id }),
      )
      await handleMessage({ type: 'settle', requestId: id, model, tokens })
      if (result.hasNote && --remainingCount === 0) {
        result.outcome = 'wrapped-up'
        break
      }
      await this.runTool()
      if (reply.wrapsUp)
        result.hasNote ||= Boolean(Reflect.get(await handleMessage({ type: 'tool', startsSubagent: false }), 'note'))
    }
    await handleMessage({ type: 'complete' })
    result.estimatedPoints = controller.costs.getRunUsage()[this.window] ?? 0
    await client.close()
    return result
  }
}
