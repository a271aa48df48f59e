// Compares a replay with replays on the stock SDK.
import { isDeepStrictEqual } from 'node:util'
import type { Recording } from '../driver/recording.js'
import type { Comparison } from './result.js'
import { listEvents, pickFields, Times } from './views.js'

/** Measurements, which two stock runs can also share by chance. */
const MEASURED = /(^|_)ms(_|$)|Ms$|duration|timestamp|(^|_)pid$/i
const RANDOM_ID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(msg|toolu)_[0-9a-f]{32}/g
/** Detected by value and not by field name: the stock runs are concurrent, and often have equal timestamps. */
const TIMESTAMP = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?/g
/** A limit error ends in a clock time. */
const CLOCK_TIME = /resets [^"]*/g

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null

/** Returns the conversation's values by path. Ids are replaced by sequence numbers, which preserves references. */
function flattenConversation({ steps, exchanges, thrown, home }: Recording): Map<string, unknown> {
  const ids = new Map<string, string>()
  const numberId = (id: string): string => ids.get(id) ?? String(ids.set(id, `id ${ids.size}`).get(id))
  const values = new Map<string, unknown>()
  const addValue = (path: string, value: unknown): void => {
    if (typeof value === 'string') {
      const text = value.replaceAll(home, '~').replaceAll(home.replace(/\W/g, '-'), '~')
      values.set(path, text.replace(RANDOM_ID, numberId).replace(TIMESTAMP, 'time').replace(CLOCK_TIME, 'resets'))
    } else if (!isObject(value)) values.set(path, value)
    else {
      for (const [key, inner] of Object.entries(value)) {
        addValue(`${path}.${key.replace(RANDOM_ID, numberId)}`, MEASURED.test(key) ? 'measured' : inner)
      }
    }
  }
  const messages = steps.flatMap((step) => step.messages).filter(({ type }) => !type.startsWith('rate_limit'))
  addValue('messages', messages)
  addValue('thrown', thrown)
  // The CLI's background requests to unmocked paths depend on how soon it exits.
  const requests = exchanges
    .filter(({ kind }) => kind !== 'unknown')
    .map((exchange) => `${exchange.request} ${exchange.status}`)
  addValue('requests', requests)
  return values
}

/** Returns the first values that differ from the stock SDK's, except those that differ between its two runs. */
function listDifferences(recording: Recording, stock: [Recording, Recording]): Pick<Comparison, 'expected' | 'actual'> {
  const [own, first, second] = [
    flattenConversation(recording),
    flattenConversation(stock[0]),
    flattenConversation(stock[1]),
  ]
  const isVarying = (path: string): boolean => !isDeepStrictEqual(first.get(path), second.get(path))
  const paths = [...new Set([...first.keys(), ...own.keys()])]
    .filter((path) => !isDeepStrictEqual(own.get(path), first.get(path)) && !isVarying(path))
    .slice(0, 5)
  const formatValues = (values: Map<string, unknown>) =>
    paths.map((path) => `${path}: ${JSON.stringify(values.get(path))}`)
  return { expected: formatValues(first), actual: formatValues(own) }
}

/** Returns the stock events that the other replay lacks, in the same step and order and with every field. */
function listLostEvents(recording: Recording, stock: Recording): unknown[] {
  const [times, stockTimes] = [new Times(recording), new Times(stock)]
  return stock.steps.flatMap((step, index) => {
    const candidates = listEvents(recording.steps[index]?.messages ?? []).map((info) => times.describeTimes(info))
    return listEvents(step.messages)
      .map((info) => stockTimes.describeTimes(info))
      .filter((info) => {
        const position = candidates.findIndex((candidate) =>
          isDeepStrictEqual(pickFields(candidate, info), pickFields(info, info)),
        )
        candidates.splice(0, position + 1)
        return position === -1
      })
  })
}

export function compareWithStockRuns(
  recording: Recording,
  stock: [Recording, Recording],
  hasCallbacks: boolean,
): Comparison[] {
  const listCallbacks = ({ steps }: Recording): string[] => steps.flatMap((step) => step.callbacks)
  const comparisons: Comparison[] = [
    { rule: 'transparent', check: 'conversation', ...listDifferences(recording, stock) },
    { rule: 'a-superset', check: 'lost events', expected: [], actual: listLostEvents(recording, stock[0]) },
  ]
  if (!hasCallbacks) return comparisons
  const expected = listCallbacks(stock[0])
  const actual = expected.length > 0 ? listCallbacks(recording) : 'no callback ran, even on the stock SDK'
  return [...comparisons, { rule: 'transparent', check: 'callback order', expected, actual }]
}
