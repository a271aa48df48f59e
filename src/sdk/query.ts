import { AsyncQueue } from './async-queue.js'
import { flushMicrotasks } from './clock.js'
import { type Fields, toRecord } from './fields.js'
import type { SessionUsageSource } from './public-types.js'
import { emitWarning } from './warn.js'

type Method = (...parameters: unknown[]) => unknown
export type Query = AsyncGenerator<unknown, void> & Fields
export type Failure = { error: unknown } | undefined
/** The SDK's query, and the function that delivers a message to its consumer. */
export type Link = { query: Fields; emit(message: unknown): void }

/** Sits between a query and its consumer. */
export type MessageHandler = {
  usage: object
  receive(message: unknown): void
  /** Called when the consumer ends the query, before the SDK's own method. */
  close(): void | Promise<void>
  /** Called when the SDK's stream has ended. Returns what the consumer's iterator should throw. */
  finish(failure: Failure): Promise<Failure>
}

export const INERT_USAGE: SessionUsageSource = {
  current: () => ({ rateLimits: [], context: {}, plan: { state: 'unknown', reason: 'cli-not-observable' } }),
  onChange: () => () => {},
  onThreshold: () => () => {},
  refresh: async () => ({ refreshed: false, reason: 'unsupported' }),
}

export function addRateLimits<Result>(query: Result, createHandler: (link: Link) => MessageHandler): Result {
  try {
    instrumentQuery(query as Query, createHandler)
  } catch (error) {
    emitWarning('Rate limit usage is missing: this SDK returned a query of an unknown kind.', error)
  }
  return addInertUsage(query)
}

/** Adds a `sessionUsage` that reports nothing, so that no host crashes on its absence. */
export function addInertUsage<Result>(query: Result, usage: object = { ...INERT_USAGE }): Result {
  const fields = toRecord(query)
  if (Object.isExtensible(fields) && !('sessionUsage' in fields)) defineMembers(fields, { sessionUsage: usage })
  return query
}

/** Routes calls of `holder[method]` through `wrapper`, which receives the original method and the first argument. */
export function wrapMethod<Holder>(
  holder: Holder,
  method: string,
  wrapper: (stock: (input: unknown) => unknown, input: unknown) => unknown,
): Holder {
  const stockMethod = toRecord(holder)[method]
  if (typeof stockMethod !== 'function') return holder
  const wrapped: Method = (first, ...rest) => wrapper((input) => stockMethod.call(holder, input, ...rest), first)
  Reflect.set(toRecord(holder), method, wrapped)
  return holder
}

/** Like a class's methods, these members are writable and not enumerable. */
function defineMembers(target: object, members: Record<PropertyKey, unknown>): void {
  for (const key of Reflect.ownKeys(members)) {
    Object.defineProperty(target, key, { value: members[key], writable: true, configurable: true })
  }
}

/** Reads ahead of the consumer, so that listeners stay current. The SDK buffers without bound in any case. */
async function pumpMessages(source: AsyncIterator<unknown>, handler: MessageHandler, queue: AsyncQueue): Promise<void> {
  let failure: Failure
  try {
    for (let step = await source.next(); !step.done; step = await source.next()) handler.receive(step.value)
  } catch (error) {
    failure = { error }
  }
  queue.end(await handler.finish(failure))
}

/**
 * Returns the messages that the CLI wrote after `close()` ended the pump's pending read. On the stock SDK, a consumer
 * that was busy during `close()` still receives them.
 */
function takeUnreadMessages(query: Query): unknown[] {
  const { queue } = toRecord(query.inputStream)
  return Array.isArray(queue) ? queue.splice(0) : []
}

/** Routes the query's messages through a handler. The object stays the SDK's own, with every other member. */
export function instrumentQuery(query: Query, createHandler: (link: Link) => MessageHandler): void {
  const source = query[Symbol.asyncIterator]()
  // Reading from the query itself would call the next() that is defined below.
  const stockIterator = source === query ? { next: query.next.bind(query) } : source
  const queue = new AsyncQueue()
  const handler = createHandler({ query, emit: (message) => queue.push(message) })
  let hasStarted = false
  let isClosed = false

  const readAfterClose = async (): Promise<unknown> => {
    await flushMicrotasks()
    if (queue.isEmpty) for (const message of takeUnreadMessages(query)) handler.receive(message)
    return queue.next()
  }
  const next = (): Promise<unknown> => {
    hasStarted = true
    return isClosed ? readAfterClose() : queue.next()
  }
  const iterator = Object.create(source) as object
  const members: Record<PropertyKey, unknown> = { next, [Symbol.asyncIterator]: () => iterator }
  defineMembers(iterator, members)

  for (const name of ['return', 'throw'] as const) {
    const stockMethod = query[name].bind(query) as Method
    const finishQuery = async (value: unknown): Promise<unknown> => {
      const closing = handler.close()
      try {
        return await stockMethod(value)
      } finally {
        await Promise.all([queue.seal(), closing])
      }
    }
    members[name] = finishQuery
    // As on the stock SDK, the iterator's method waits for pending reads, and closes nothing before the first next().
    const finishIterator = async (value: unknown): Promise<unknown> => {
      const closesQuery = hasStarted
      await queue.seal()
      if (closesQuery) return finishQuery(value)
      if (name === 'throw') throw value
      return { value: await value, done: true }
    }
    defineMembers(iterator, { [name]: finishIterator })
  }
  for (const name of ['close', Symbol.asyncDispose]) {
    const stockMethod: unknown = Reflect.get(query, name)
    if (typeof stockMethod !== 'function') continue
    members[name] = (...parameters: unknown[]): unknown => {
      isClosed = true
      void handler.close()
      return stockMethod.apply(query, parameters)
    }
  }
  if (!('sessionUsage' in query)) members.sessionUsage = handler.usage

  defineMembers(query, members)
  void pumpMessages(stockIterator, handler, queue)
}
