import { EventEmitter, once } from 'node:events'
import { toFullHeaderName } from '../fixture/headers.js'
import { RELATIVE_TIME, Timeline } from '../fixture/relative-time.js'
import type { FixtureData, HeaderValues, ScriptedResponse, UsageResponse } from '../fixture/schema.js'
import { SimulatedAccount } from './account.js'
import { createRouter, type Router } from './routing.js'

/** A fixture being replayed: which response is next, and what has happened so far. */
export class Script {
  readonly timeline = new Timeline()
  readonly account: SimulatedAccount | undefined
  readonly findResponse: Router
  readonly #fixture: FixtureData
  readonly #milestones = new Set<string>()
  readonly #emitter = new EventEmitter().setMaxListeners(0)
  #refreshCount = 0

  constructor(fixture: FixtureData) {
    this.#fixture = fixture
    this.account = fixture.account && new SimulatedAccount(fixture.account, (time) => this.timeline.resolveTime(time))
    this.findResponse = createRouter(fixture)
  }

  get hasPolicy(): boolean {
    return this.#fixture.login === 'team'
  }

  takeUsageResponse(): UsageResponse | undefined {
    const responses = this.#fixture.usageEndpoint ?? (this.account ? [{ body: this.account.createUsageBody() }] : [])
    return responses[this.#refreshCount++] ?? responses.at(-1)
  }

  /** `charged` has the simulated account's headers. The response's own override them. */
  resolveHeaders(
    { unified, headers }: Pick<ScriptedResponse, 'unified' | 'headers'>,
    charged?: HeaderValues,
  ): Record<string, string> {
    const resolved: Record<string, string> = {}
    const addHeaders = (values: HeaderValues | undefined, isUnified: boolean): void => {
      for (const [name, value] of Object.entries(values ?? {}))
        resolved[toFullHeaderName(name, isUnified)] = String(value)
    }
    addHeaders(charged, true)
    if (unified) addHeaders(this.#fixture.unified, true)
    addHeaders(unified, true)
    addHeaders(headers, false)
    for (const [name, value] of Object.entries(resolved)) {
      if (RELATIVE_TIME.test(value)) resolved[name] = String(Math.floor(this.timeline.resolveTime(value) / 1000))
    }
    return resolved
  }

  serializeBody(usageResponse: UsageResponse): string {
    // Like the real endpoint, no two responses carry the same microseconds.
    const microseconds = String((this.#refreshCount % 999) + 1).padStart(3, '0')
    const { timeline } = this
    return JSON.stringify(usageResponse.body ?? {}, function (this: Record<string, unknown>, key, value) {
      const isRelative = key === 'resets_at' && typeof value === 'string' && RELATIVE_TIME.test(value)
      const time = isRelative ? new Date(timeline.resolveTime(value)) : this[key]
      return time instanceof Date ? time.toISOString().replace('Z', `${microseconds}+00:00`) : value
    })
  }

  markMilestone(milestone: string): void {
    this.#milestones.add(milestone)
    this.#emitter.emit(milestone)
  }

  async waitForMilestone(milestone: string, signal: AbortSignal): Promise<void> {
    if (!this.#milestones.has(milestone)) await once(this.#emitter, milestone, { signal })
  }
}
