import type { AccountSetup, TokenCounts } from '../fixture/schema.js'
import type { MockAccount, MockWindowName } from './public-types.js'

type WindowSetup = NonNullable<AccountSetup['windows'][MockWindowName]>
type Window = { kind: MockWindowName; setup: WindowSetup; percent: number; resetsAtMs: number; updatedAtMs: number }

/** `model` is a pattern for the models whose requests count toward the window. */
const WINDOWS: Record<MockWindowName, { abbreviation: string; model?: RegExp }> = {
  five_hour: { abbreviation: '5h' },
  seven_day: { abbreviation: '7d' },
  seven_day_opus: { abbreviation: '7d_opus', model: /opus/ },
  seven_day_sonnet: { abbreviation: '7d_sonnet', model: /sonnet/ },
  seven_day_overage_included: { abbreviation: '7d_oi', model: /fable/ },
}
const HOUR_MS = 3_600_000
const TOKEN_WEIGHTS = { input: 1, cacheRead: 0.1, cacheWrite: 2, output: 5 }

export type SimulatedRequest = { model?: string; isFast?: boolean; tokens: Required<TokenCounts>; stepsBack?: boolean }

/** The account's response to one request. The headers are named without their prefix. Call `finish` at its end. */
export type Charge = {
  status: 200 | 429
  isPaid: boolean
  usedPercent: number
  unified: Record<string, string>
  finish(): void
}

const toSeconds = (timeMs: number): string => String(Math.ceil(timeMs / 1000))

/** A plan whose windows rise with each response, reject requests or go to paid overage when full, and reset. */
export class SimulatedAccount implements MockAccount {
  readonly #setup: AccountSetup
  readonly #resolveTime: (relativeTime: string) => number
  readonly #now: () => number
  #windows: Window[] | undefined

  constructor(setup: AccountSetup, resolveTime: (relativeTime: string) => number, now = Date.now) {
    this.#setup = setup
    this.#resolveTime = resolveTime
    this.#now = now
  }

  percentOf(kind: MockWindowName): number {
    return this.#getWindow(kind).percent
  }

  set(kind: MockWindowName, percent: number, resetsAtMs?: number): void {
    const window = this.#getWindow(kind)
    window.percent = percent
    if (resetsAtMs !== undefined) window.resetsAtMs = Math.ceil(resetsAtMs / 1000) * 1000
  }

  charge({ model = '', isFast, tokens, stepsBack }: SimulatedRequest): Charge {
    const windows = this.#getWindows().filter(({ kind }) => WINDOWS[kind].model?.test(model) ?? true)
    const usedPercent = windows[0]?.percent ?? 0
    if (isFast) return { status: 200, isPaid: true, usedPercent, unified: this.#createCreditHeaders(), finish() {} }
    const full = windows.filter(({ percent }) => percent >= 100)
    const weightedTokens = Object.entries(TOKEN_WEIGHTS).reduce(
      (sum, [name, weight]) => sum + weight * tokens[name as keyof TokenCounts],
      0,
    )
    let isCharged = full.length > 0
    const finish = (): void => {
      if (isCharged) return
      isCharged = true
      this.#getWindows()
      for (const window of windows) {
        const { perMillionTokens, perResponse = perMillionTokens === undefined ? 1 : 0 } = window.setup
        window.percent += perResponse + ((perMillionTokens ?? 0) * weightedTokens) / 1e6
      }
    }
    if (this.#setup.chargeAt !== 'end') finish()
    const isPaid = full.length > 0 && this.#setup.overage === true
    const unified = this.#createHeaders(windows, full, stepsBack ? 1 : 0)
    return { status: full.length > 0 && !isPaid ? 429 : 200, isPaid, usedPercent, unified, finish }
  }

  /** Returns the usage endpoint's body, with its resets as dates. */
  createUsageBody(): Record<string, unknown> {
    const rows = this.#getWindows().map((window) => {
      const row = { utilization: this.#toReading(window), resets_at: new Date(window.resetsAtMs) }
      return [window.kind, row]
    })
    const extra_usage = { is_enabled: this.#setup.overage === true }
    return { five_hour: null, seven_day: null, seven_day_opus: null, ...Object.fromEntries(rows), extra_usage }
  }

  #toReading({ percent }: Window): number {
    return this.#setup.wholePoints ? Math.floor(percent) : percent
  }

  #createCreditHeaders(): Record<string, string> {
    const reset = toSeconds(this.#resolveTime('+20d'))
    return {
      status: 'allowed',
      'representative-claim': 'overage',
      reset,
      'overage-status': 'allowed',
      'overage-in-use': 'true',
    }
  }

  #createHeaders(windows: Window[], full: Window[], stepBackPoints: number): Record<string, string> {
    const claim = full.at(-1) ?? windows[0]
    const unified: Record<string, string> = {
      status: full.length > 0 ? 'rejected' : 'allowed',
      ...(claim && { 'representative-claim': claim.kind, reset: toSeconds(claim.resetsAtMs) }),
      'overage-status': this.#setup.overage ? 'allowed' : 'rejected',
      ...(full.length > 0 && this.#setup.overage && { 'overage-in-use': 'true' }),
    }
    for (const window of windows) {
      const { abbreviation } = WINDOWS[window.kind]
      const percent = Math.max(this.#toReading(window) - stepBackPoints, 0)
      unified[`${abbreviation}-utilization`] = String(Number((percent / 100).toFixed(6)))
      unified[`${abbreviation}-reset`] = toSeconds(window.resetsAtMs)
      unified[`${abbreviation}-status`] = full.includes(window) ? 'rejected' : 'allowed'
    }
    return unified
  }

  #getWindow(kind: MockWindowName): Window {
    const window = this.#getWindows().find((candidate) => candidate.kind === kind)
    if (!window) throw new RangeError(`The fixture's account has no window "${kind}".`)
    return window
  }

  /** Brings the windows up to date. They are created at first use, like every relative time. */
  #getWindows(): Window[] {
    const nowMs = this.#now()
    this.#windows ??= (Object.keys(WINDOWS) as MockWindowName[]).flatMap((kind) => {
      const setup = this.#setup.windows[kind]
      if (!setup) return []
      const resetsAtMs = this.#resolveTime(setup.reset ?? (kind === 'five_hour' ? '+5h' : '+7d'))
      return { kind, setup, percent: setup.percent ?? 0, resetsAtMs, updatedAtMs: nowMs }
    })
    for (const window of this.#windows) {
      window.percent += ((window.setup.elsewherePerHour ?? 0) * (nowMs - window.updatedAtMs)) / HOUR_MS
      window.updatedAtMs = nowMs
      if (window.resetsAtMs > nowMs) continue
      window.percent = 0
      window.resetsAtMs = Math.ceil(nowMs / 1000) * 1000 + (window.kind === 'five_hour' ? 5 : 7 * 24) * HOUR_MS
    }
    return this.#windows
  }
}
