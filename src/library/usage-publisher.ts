import type { AccountClient } from '../account/client.js'
import type { AdmissionController } from '../budget/admission-controller.js'
import type { BudgetState } from '../limits/budget-types.js'
import { SYSTEM_CLOCK } from '../sdk/clock.js'
import { Listeners } from '../sdk/listeners.js'
import type { Session } from '../sdk/session.js'
import type * as patch from '../usage/plan-types.js'
import { isSameState } from '../usage/state.js'
import type { UsageCause } from '../usage/types.js'
import type { SessionUsage, UsageChange } from './public-types.js'

/** Adds the account's windows, the budget's state and the run's usage to a session's usage and its change events. */
export class UsagePublisher {
  readonly listeners = new Listeners<UsageChange>(SYSTEM_CLOCK, () => [])
  readonly #getSession: () => Session
  readonly #client: AccountClient
  readonly #controller: AdmissionController
  #published: { usage?: SessionUsage; budget?: BudgetState }

  constructor(getSession: () => Session, client: AccountClient, controller: AdmissionController) {
    this.#getSession = getSession
    this.#client = client
    this.#controller = controller
    this.#published = { budget: controller.getState() }
  }

  getUsage(): SessionUsage {
    const usage = this.#getSession().usage.current()
    const shared = this.#client.isShared ? this.#client.account.current() : undefined
    // The session knows better why there is no usage.
    const plan =
      !shared || (shared.plan.state === 'unknown' && usage.plan.state === 'unknown') ? usage.plan : shared.plan
    const budget = this.#controller.getState()
    return { ...usage, ...shared, plan, runUsage: this.#controller.costs.getRunUsage(), ...(budget && { budget }) }
  }

  publishSessionChange({ previous, changed, cause, ...sessionUsage }: patch.UsageChange): void {
    const { budget, usage: earlier } = this.#published
    const usage = { ...sessionUsage, runUsage: this.#controller.costs.getRunUsage(), ...(budget && { budget }) }
    this.#published = { usage, budget }
    const previousUsage = previous && { ...previous, runUsage: earlier?.runUsage ?? {}, ...(budget && { budget }) }
    this.listeners.emitChange({ ...usage, previous: previousUsage, changed, cause })
  }

  publishBudgetChange(cause?: UsageCause): void {
    const { usage: earlier, budget: before } = this.#published
    const budget = this.#controller.getState()
    if (!before || !budget || isSameState(before, budget)) return
    const usage = this.getUsage()
    this.#published = { usage, budget }
    this.listeners.emitChange({
      ...usage,
      previous: earlier && { ...earlier, budget: before },
      changed: ['budget'],
      cause: cause ?? (this.#getSession().tracker.isInTurn ? 'turn' : 'background'),
    })
  }
}
