import { toRecord } from './fields.js'
import { orderCallbacks, type Start, type StartParameters } from './options.js'
import { addInertUsage, addRateLimits, wrapMethod } from './query.js'
import { Session } from './session.js'
import { readSettings } from './settings.js'
import type { Observer } from './sources/source.js'

/** The key under which a wrapper keeps the SDK's own function, so that the library does not wrap it twice. */
export const STOCK: unique symbol = Symbol.for('agent-sdk-rate-limits.stock')

type Wrapper = { launch<Result>(stock: Start<Result>): Result; instrument<Query>(query: Query): Query }

/** Wraps `query()`. */
export function wrapQuery<Query>(stock: Start<Query>, observer: Observer): Start<Query> {
  function query(parameters: StartParameters): Query {
    const { launch, instrument } = createWrapper(parameters, observer)
    return instrument(launch(stock))
  }
  return Object.defineProperty(query, STOCK, { value: stock })
}

/** Wraps `startup()` or `prewarm()`, whose result returns a query from `method`. */
export function wrapWarmStart<Holder>(
  stock: Start<Promise<Holder>>,
  method: 'query' | 'claim',
  observer: Observer,
): Start<Promise<Holder>> {
  async function start(parameters: StartParameters): Promise<Holder> {
    const { launch, instrument } = createWrapper(parameters, observer)
    return wrapMethod(await launch(stock), method, (open, input) => instrument(open(input)))
  }
  return Object.defineProperty(start, STOCK, { value: stock })
}

function createWrapper(parameters: StartParameters, observer: Observer): Wrapper {
  for (const name of ['account', 'budget', 'label']) {
    if (toRecord(parameters?.options?.rateLimits)[name] === undefined) continue
    throw new TypeError(`rateLimits.${name} needs the library: import { query } from 'agent-sdk-rate-limits'.`)
  }
  const settings = readSettings(parameters?.options)
  if (settings.isOff) return { launch: (stock) => stock(parameters), instrument: addInertUsage }
  return {
    launch: (stock) => observer.launch(orderCallbacks(parameters), stock),
    instrument: (query) => addRateLimits(query, (link) => new Session(link, settings, observer)),
  }
}
