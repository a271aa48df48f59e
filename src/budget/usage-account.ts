import type { AccountClient } from '../account/client.js'
import type { RecordChange } from '../account/lease.js'
import type { AccountRecord } from '../account/record.js'
import { createUsageView, type UsageView } from '../limits/view.js'
import { mergeObservations } from '../usage/concurrent.js'

/** What the admission controller needs of an account. */
export type UsageAccount = Pick<
  AccountClient,
  | 'clock'
  | 'changes'
  | 'record'
  | 'ownObservations'
  | 'storeFailure'
  | 'savedBudget'
  | 'recordReport'
  | 'update'
  | 'transact'
  | 'sync'
>

/** A queued request is decided again at every change, most of which are to leases. */
const lastViews = new WeakMap<UsageAccount, { inputs: unknown[]; view: UsageView }>()

/** A run is judged on the worse of its own responses and the account. */
export function createRunView(account: UsageAccount, { facts, estimate } = account.record): UsageView {
  const [inputs, nowMs, last] = [
    [facts, estimate, account.ownObservations],
    account.clock.now(),
    lastViews.get(account),
  ]
  const isCurrent = last && nowMs >= last.view.nowMs && nowMs < last.view.snapshot.validUntilSeconds * 1000
  if (isCurrent && inputs.every((input, index) => input === last.inputs[index])) return { ...last.view, nowMs }
  const view = createUsageView(mergeObservations(facts, account.ownObservations), estimate, nowMs)
  lastViews.set(account, { inputs, view })
  return view
}

/** Returns `account` for a run whose requests another run reserves and records. It sees and takes no lease. */
export function createObservingAccount(account: UsageAccount): UsageAccount {
  const hideLeases = (record: AccountRecord): AccountRecord => ({ ...record, leases: undefined })
  const keepOwnFields =
    (change: RecordChange): RecordChange =>
    (record) => {
      const { tallies, notifiedSessions } = change(hideLeases(record))
      const isUnchanged = tallies === record.tallies && notifiedSessions === record.notifiedSessions
      return isUnchanged ? record : { ...record, tallies, notifiedSessions }
    }
  return {
    clock: account.clock,
    changes: account.changes,
    savedBudget: account.savedBudget,
    get record() {
      return hideLeases(account.record)
    },
    get ownObservations() {
      return account.ownObservations
    },
    get storeFailure() {
      return account.storeFailure
    },
    recordReport: (...parameters) => account.recordReport(...parameters),
    sync: () => account.sync(),
    update(change) {
      if (keepOwnFields(change)(account.record) !== account.record) account.update(keepOwnFields(change))
    },
    async transact(change) {
      await account.sync()
      change(hideLeases(account.record))
      return true
    },
  }
}
