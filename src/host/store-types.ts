import type { AccountStore } from '../account/public-types.js'

/** `modulePath` is the entry file of the package `redis`. */
export type RedisLocation = { url: string; modulePath: string }
export type StoreLocation = { directory: string } | RedisLocation

export type CommandStore = {
  store: AccountStore
  location: StoreLocation
  /** Includes the names of the accounts' documents. */
  listNames(): Promise<string[]>
  remove(name: string): Promise<void>
  close(): void
}
