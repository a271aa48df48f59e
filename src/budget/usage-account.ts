import type { AccountClient } from '../account/client.js'

/** What the admission controller needs of an account. */
export type UsageAccount = Pick<
  AccountClient,
  'clock' | 'changes' | 'record' | 'ownObservations' | 'storeFailure' | 'recordReport' | 'update' | 'transact' | 'sync'
>
