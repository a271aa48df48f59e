/** An object from the CLI, whose shape is not validated. */
export type Fields = Record<string, unknown>

const NO_FIELDS: Fields = Object.freeze({})

export function toRecord(value: unknown): Fields {
  return typeof value === 'object' && value !== null ? (value as Fields) : NO_FIELDS
}

/** Returns `value` if it is a finite, non-negative number. */
export function toAmount(value: unknown): number | undefined {
  return typeof value === 'number' && value >= 0 && Number.isFinite(value) ? value : undefined
}

export function omitUndefined<Values extends object>(values: Values): Partial<Values> {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as Partial<Values>
}
