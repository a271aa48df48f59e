// Validates what a caller passes, with errors that name the option and the value.
import * as z from 'zod/mini'

export const formatValue = (value: unknown): string => (typeof value === 'string' ? `"${value}"` : String(value))

/** An object that has no keys but those of `shape`. */
export function createOptionsSchema<Shape extends z.core.$ZodLooseShape>(shape: Shape) {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `has no option "${issue.keys[0]}". It takes ${Object.keys(shape).join(', ')}`
        : `must be an object, and got ${formatValue(issue.input)}`,
  })
}

export function createChoiceSchema<const Choice extends string | boolean>(...choices: Choice[]) {
  const error = ({ input }: { input?: unknown }): string =>
    `takes ${choices.map(formatValue).join(' or ')}, and got ${formatValue(input)}`
  return z.optional(z.literal(choices, { error }))
}

/** Accepts a value for which `validate` returns no message. A failure is thrown as a RangeError. */
export function createRangeSchema<Value>(validate: (value: unknown) => string | undefined) {
  return z.custom<Value>((value) => validate(value) === undefined, {
    error: ({ input }) => validate(input),
    params: { isRangeError: true },
  })
}

/** @throws {TypeError | RangeError} For the first invalid option. `path` names `value` in the message. */
export function parseOptions<Schema extends z.ZodMiniType>(
  schema: Schema,
  value: unknown,
  path: string,
): z.output<Schema> {
  const { data, error } = z.safeParse(schema, value)
  const [issue] = error?.issues ?? []
  if (!issue) return data as z.output<Schema>
  const ErrorClass = issue.code === 'custom' && issue.params?.isRangeError ? RangeError : TypeError
  throw new ErrorClass(`${[path, ...issue.path.map(String)].join('.')} ${issue.message}.`)
}
