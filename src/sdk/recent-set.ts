/** A set of the latest keys, with bounded memory. */
export class RecentSet {
  readonly #keys = new Set<string>()
  readonly #capacity: number

  constructor(capacity: number) {
    this.#capacity = capacity
  }

  /** Returns whether the key is new. */
  add(key: string): boolean {
    if (this.#keys.has(key)) return false
    this.#keys.add(key)
    for (const oldest of this.#keys) {
      if (this.#keys.size <= this.#capacity) break
      this.#keys.delete(oldest)
    }
    return true
  }
}
