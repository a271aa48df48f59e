type Result = IteratorResult<unknown, void>
type Waiter = { resolve(result: Result): void; reject(error: unknown): void }
type ListNode = { message: unknown; next?: ListNode }

/** A queue that is pushed to, and read with the semantics of an async generator. */
export class AsyncQueue {
  /** A linked list, because Array.shift() is quadratic behind a stalled consumer. */
  #first: ListNode | undefined
  #last: ListNode | undefined
  readonly #waiters: Waiter[] = []
  #latestWait: Promise<unknown> | undefined
  #hasEnded = false
  #isSealed = false
  #failure: { error: unknown } | undefined

  get isEmpty(): boolean {
    return this.#first === undefined
  }

  push(message: unknown): void {
    const waiter = this.#waiters.shift()
    if (waiter) waiter.resolve({ value: message, done: false })
    else if (!this.#isSealed) {
      const node = { message }
      if (this.#last) this.#last.next = node
      else this.#first = node
      this.#last = node
    }
  }

  end(failure?: { error: unknown }): void {
    if (this.#hasEnded) return
    this.#hasEnded = true
    if (failure && this.#waiters.length > 0) this.#waiters.shift()?.reject(failure.error)
    else if (!this.#isSealed) this.#failure = failure
    this.#isSealed ||= this.#waiters.length > 0
    for (const waiter of this.#waiters.splice(0)) waiter.resolve({ value: undefined, done: true })
  }

  next(): Promise<Result> {
    const node = this.#first
    if (node) {
      this.#first = node.next
      if (!node.next) this.#last = undefined
      return Promise.resolve({ value: node.message, done: false })
    }
    const failure = this.#failure
    this.#failure = undefined
    if (failure) return Promise.reject(failure.error)
    if (this.#hasEnded || this.#isSealed) return this.seal().then(() => ({ value: undefined, done: true }))
    const wait = new Promise<Result>((resolve, reject) => this.#waiters.push({ resolve, reject }))
    this.#latestWait = wait
    return wait
  }

  /** Drops unread messages and ends later reads. Resolves once pending reads have settled. */
  seal(): Promise<unknown> {
    this.#isSealed = true
    this.#first = this.#last = this.#failure = undefined
    return Promise.allSettled([this.#latestWait])
  }
}
