import type { RefreshLock } from '../sdk/refresher.js'
import type { AccountClient } from './client.js'
import { LeaseHolder, listLiveLeases } from './lease.js'
import type { AccountRecord } from './record.js'
import { waitForChange } from './wait.js'

/** Processes that start together reach their refresh a few seconds apart. */
const DEFAULT_MAX_AGE_MS = 10_000
/** Bounds the wait for a holder that is alive and gets no response. */
const MAX_WAIT_MS = 30_000

/** Shares refreshes and their back-off among everyone on the account. `signal` ends a wait for another's refresh. */
export function createRefreshLock(client: AccountClient, signal: AbortSignal): RefreshLock {
  return async (attempt, maxAgeMs) => {
    const { account, clock } = client
    const requestedAtMs = clock.now()
    const oldestAtMs =
      maxAgeMs === undefined
        ? Math.max(account.lastSeenRefreshAtMs, requestedAtMs - DEFAULT_MAX_AGE_MS)
        : requestedAtMs - maxAgeMs
    const isRefreshed = ({ pull: { answeredAt = 0 } }: AccountRecord): boolean => answeredAt > oldestAtMs
    const holder = new LeaseHolder(client)
    const findOtherLease = (record: AccountRecord) =>
      listLiveLeases(record, clock.now()).find(
        ({ id, type }) => type === 'refresh' && id !== holder.id && clock.now() - requestedAtMs < MAX_WAIT_MS,
      )

    for (let isAcquired = false; !isAcquired; ) {
      if (signal.aborted) return { refreshed: false, reason: 'closed' }
      if (isRefreshed(client.record)) {
        account.lastSeenRefreshAtMs = client.record.pull.answeredAt ?? 0
        return { refreshed: true }
      }
      const lease = findOtherLease(client.record)
      if (lease) {
        await waitForChange(client, Math.min(lease.expiresAtMs, requestedAtMs + MAX_WAIT_MS) - clock.now(), signal)
        continue
      }
      const isCommitted = await client.transact((record) => {
        isAcquired = !isRefreshed(record) && !findOtherLease(record)
        return isAcquired ? holder.put(record, { type: 'refresh' }) : record
      })
      isAcquired ||= !isCommitted
    }

    holder.hold({ type: 'refresh' })
    let state = client.record.pull
    try {
      const [result, nextState] = await attempt(state, clock.now)
      state = result.refreshed ? { ...nextState, answeredAt: client.record.pull.answeredAt } : nextState
      if (result.refreshed) account.lastSeenRefreshAtMs = state.answeredAt ?? 0
      return result
    } finally {
      holder.release((record) => ({ ...record, pull: state }))
      await client.sync()
    }
  }
}
