// Converts a recording to the representation that fixtures use. Nothing here computes an expected value.
import type { Message, Recording } from '../driver/recording.js'

export function mapValues<From, To>(values: Record<string, From>, map: (value: From) => To): Record<string, To> {
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, map(value)]))
}

/** The fields of `actual` that `expected` mentions. An absent one shows as null. */
export function pickFields(actual: object | undefined, expected: object): Record<string, unknown> | undefined {
  return actual && Object.fromEntries(Object.keys(expected).map((key) => [key, Reflect.get(actual, key) ?? null]))
}

export const listEvents = (messages: Message[]) =>
  messages.flatMap((message) => (message.type === 'rate_limit_event' ? [message.rate_limit_info ?? {}] : []))

export const listSnapshots = (messages: Message[]) =>
  messages.flatMap((message) => (message.type === 'rate_limits_snapshot' ? [message.rate_limits ?? {}] : []))

export function getContent({
  message,
}: Message): Exclude<NonNullable<Message['message']>['content'], string | undefined> {
  return Array.isArray(message?.content) ? message.content : []
}

/** Returns the relative time that resolved to this time, or else the time itself. */
export class Times {
  readonly #instants: Recording['instants']

  constructor({ instants }: Recording) {
    this.#instants = instants
  }

  /** Prefers `hint`, since two relative times can stand for one second. */
  describeSeconds<Value>(epochSeconds: Value, hint?: unknown): Value | string {
    const isMatch = (time: string): boolean =>
      Math.abs((this.#instants[time] ?? Number.NaN) / 1000 - Number(epochSeconds)) < 1
    if (typeof epochSeconds !== 'number') return epochSeconds
    return [String(hint), ...Object.keys(this.#instants)].find(isMatch) ?? epochSeconds
  }

  describeIso(iso: string, hint?: unknown): string {
    const time = this.describeSeconds(Date.parse(iso) / 1000, hint)
    return typeof time === 'string' ? time : iso
  }

  /** For a `rate_limit_info`, in which every time ends in "esetsAt". */
  describeTimes(info: object): Record<string, unknown> {
    return JSON.parse(
      JSON.stringify(info, (key, value) => (key.endsWith('esetsAt') ? this.describeSeconds(value) : value)),
    )
  }
}
