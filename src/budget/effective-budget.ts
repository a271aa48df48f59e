import type { Budget } from '../limits/budget-types.js'
import { type Limits, parseBudget } from '../limits/parse-budget.js'
import { omitUndefined } from '../sdk/fields.js'
import type { UsageAccount } from './usage-account.js'

const NO_PERCENT_LIMITS: Budget = { maxPercent: {}, maxAheadOfPace: {}, maxRunPercent: {} }

/** A later budget's fields replace an earlier one's. */
export const mergeBudgets = (...budgets: (Budget | undefined)[]): Budget =>
  Object.assign({}, ...budgets.map((budget) => omitUndefined(budget ?? {})))

/** A run's limits: its defaults, then the account's saved budget, then its own fields. */
export class EffectiveBudget {
  readonly #account: UsageAccount
  readonly #defaults: Budget | undefined
  #own: Budget
  #liftedUntilMs = 0
  #cache: { inputs: unknown[]; limits: Limits } | undefined

  constructor(account: UsageAccount, own: Budget, defaults?: Budget) {
    this.#account = account
    this.#own = structuredClone(own)
    this.#defaults = defaults
  }

  /** Present while the percent limits are lifted. */
  get liftedUntilMs(): number | undefined {
    return this.#liftedUntilMs > this.#account.clock.now() ? this.#liftedUntilMs : undefined
  }

  get limits(): Limits {
    const lift = this.liftedUntilMs ? NO_PERCENT_LIMITS : undefined
    const inputs = [this.#defaults, this.#account.savedBudget?.state.budget, this.#own, lift]
    if (!this.#cache?.inputs.every((input, index) => input === inputs[index])) {
      this.#cache = { inputs, limits: parseBudget(mergeBudgets(...inputs)) }
    }
    return this.#cache.limits
  }

  /** @throws {TypeError | RangeError} If `budget` is invalid. */
  set(budget: Budget): void {
    parseBudget(budget)
    this.#own = structuredClone(budget)
    this.#account.changes.emit('change')
  }

  /** Lifts the percent limits until `untilMs`. Whether overage is allowed does not change. */
  lift(untilMs: number): void {
    this.#liftedUntilMs = untilMs
    this.#account.changes.emit('change')
  }
}
