import type { Ledger } from '../estimate/ledger.js'
import type { RecordChange } from './lease.js'
import type { AccountRecord, RunTally } from './record.js'

export type TallyStore = {
  read(record: AccountRecord): RunTally
  /** Returns the change to apply to the account, whose record is now `record`. */
  change(record: AccountRecord, change: (tally: RunTally, ledger: Ledger) => RunTally): RecordChange
}

const EMPTY_TALLY: RunTally = { usage: [], waitedMs: 0, waitEndedAtMs: 0 }
/** A tally outlives a `run` that was killed, or whose sessions are still running. */
const MAX_TALLY_COUNT = 64

/** For a run that is one process. */
export function createLocalTally(): TallyStore {
  let tally = EMPTY_TALLY
  return {
    read: () => tally,
    change({ estimate }, change) {
      tally = change(tally, estimate)
      return (record) => record
    },
  }
}

export function removeTally(record: AccountRecord, runId: string): AccountRecord {
  const tallies = record.tallies?.filter(({ id }) => id !== runId)
  return tallies?.length === record.tallies?.length ? record : { ...record, tallies }
}

/** For the sessions of one `run` command. It is in the record, so that it changes atomically with their leases. */
export function createSharedTally(runId: string): TallyStore {
  const read = ({ tallies }: AccountRecord): RunTally => tallies?.find(({ id }) => id === runId) ?? EMPTY_TALLY
  return {
    read,
    change: (_current, change) => (record) => {
      const others = removeTally(record, runId).tallies?.slice(1 - MAX_TALLY_COUNT) ?? []
      return { ...record, tallies: [...others, { ...change(read(record), record.estimate), id: runId }] }
    },
  }
}
