import * as z from 'zod/mini'
import { SharedAccount } from '../account/shared-account.js'
import { createChoiceSchema, createOptionsSchema, parseOptions } from '../base/schema.js'
import type { Budget } from '../limits/budget-types.js'
import { labelSchema, parseBudget } from '../limits/parse-budget.js'

export type QueryOptions = { account?: SharedAccount; budget?: Budget; label?: string }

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
  if (budget !== undefined) parseBudget(budget, 'rateLimits.budget')
  return { account, label, budget: budget as Budget | undefined }
}
