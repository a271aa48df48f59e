import { getErrorMessage, UserError } from '../base/errors.js'
import type { Budget } from '../limits/budget-types.js'
import { parseBudget } from '../limits/parse-budget.js'
import { requireKnownFormat } from './documents.js'
import { createId } from './lease.js'
import type { AccountRecord } from './record.js'
import type { Replica } from './replica.js'
import type { StoreConnection } from './store-connection.js'

export type SavedBudgetState = { budget?: Budget; failureReason?: string }

function parseDocument(text: string | undefined): Budget | undefined {
  if (text === undefined) return undefined
  const { formatVersion, budget } = JSON.parse(text)
  requireKnownFormat(formatVersion, 'it')
  if (formatVersion !== 1) throw new Error('it has no formatVersion')
  if (budget !== undefined) parseBudget(budget)
  return budget
}

/** JSON has no Infinity, which `maxWaitMs` allows. */
const serializeDocument = (budget: Budget | undefined): string =>
  JSON.stringify({ formatVersion: 1, budget }, (_key, value) =>
    value === Number.POSITIVE_INFINITY ? Number.MAX_VALUE : value,
  )

/** An account's saved budget. A change also sets the record's `budgetRevision`, so that an admission needs no second read. */
export class SavedBudget {
  readonly #connection: StoreConnection
  readonly #replica: Replica
  readonly #onChange: () => void
  #loaded: (SavedBudgetState & { revision: string | undefined }) | undefined
  #loading: Promise<void> | undefined

  constructor(connection: StoreConnection, replica: Replica, onChange: () => void) {
    this.#connection = connection
    this.#replica = replica
    this.#onChange = onChange
  }

  get state(): SavedBudgetState {
    return this.#loaded ?? {}
  }

  isCurrent(record: AccountRecord = this.#replica.record): boolean {
    return this.#loaded !== undefined && this.#loaded.revision === record.budgetRevision
  }

  get needsLoad(): boolean {
    return !this.isCurrent() || this.state.failureReason !== undefined
  }

  /** Reads the budget if it has changed, or could not be read. Never rejects. */
  async load(): Promise<void> {
    await this.#loading
    if (!this.needsLoad) return
    this.#loading ??= this.#read().finally(() => {
      this.#loading = undefined
    })
    await this.#loading
  }

  /**
   * Replaces the budget atomically with the result of `change`. Its argument throws if the stored one is unreadable.
   * @throws If the result is invalid, or the store fails.
   */
  async save(change: (readStored: () => Budget | undefined) => Budget | undefined): Promise<void> {
    await this.#connection.update((text) => {
      requireKnownFormat(Number(/"formatVersion":\s*(\d+)/.exec(text ?? '')?.[1]), 'The saved budget')
      const budget = change(() => parseDocument(text))
      if (budget !== undefined) parseBudget(budget)
      return serializeDocument(budget)
    })
    const budgetRevision = createId()
    const isAnnounced = await this.#replica.transact((record) => ({ ...record, budgetRevision }))
    this.#loaded = undefined
    await this.load()
    if (!isAnnounced)
      throw new UserError(`The budget was saved, but running sessions were not told: ${this.#replica.failure?.reason}.`)
  }

  async #read(): Promise<void> {
    const revision = this.#replica.record.budgetRevision
    try {
      this.#loaded = { revision, budget: parseDocument(await this.#connection.read()) }
    } catch (error) {
      // The last known budget stays in force.
      this.#loaded = {
        ...this.state,
        revision,
        failureReason: `the saved budget cannot be read (${getErrorMessage(error)})`,
      }
    }
    this.#onChange()
  }
}
