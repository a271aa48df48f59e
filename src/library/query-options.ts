import * as z from 'zod/mini'
import { SharedAccount } from '../account/shared-account.js'
import { createChoiceSchema, createOptionsSchema, parseOptions } from '../base/schema.js'
import { type Limits, labelSchema, parseBudget } from '../usage/parse-budget.js'

export type QueryOptions = { account?: SharedAccount; limits?: Limits; label?: string }

const optionsSchema = createOptionsSchema({
  snapshots: createChoiceSchema(true, false),
  modelWindows: createChoiceSchema(true, false),
  account: z.optional(z.instanceof(SharedAccount, { error: 'must be what `await openAccount(name)` gives' })),
  budget: z.optional(z.unknown()),
  label: z.optional(labelSchema),
})

/** @throws {TypeError | RangeError} For an unknown key or an invalid value. */
export function parseQueryOptions(rateLimits: unknown = {}): QueryOptions {
  const { account, budget, label } = parseOptions(optionsSchema, rateLimits, 'rateLimits')
  if (account?.isClosed) throw new TypeError('rateLimits.account is closed. Open it again.')
  return { account, label, limits: budget === undefined ? undefined : parseBudget(budget, 'rateLimits.budget') }
}
