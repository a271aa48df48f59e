// Besides its usage, an account stores three documents. A process of an earlier release never writes to them.
import { UserError } from '../base/errors.js'

export const DOCUMENT_TYPES = ['budget', 'live-runs', 'ended-runs'] as const

/** No account's name has this character. */
export const DOCUMENT_SEPARATOR = '\u001F'

export const getDocumentName = (accountName: string, type: (typeof DOCUMENT_TYPES)[number]): string =>
  accountName + DOCUMENT_SEPARATOR + type

/** @throws {UserError} If `formatVersion` is a number above 1. */
export function requireKnownFormat(formatVersion: unknown, subject: string): void {
  if (typeof formatVersion !== 'number' || !(formatVersion > 1)) return
  throw new UserError(`${subject} has format ${formatVersion}, which needs a newer agent-sdk-rate-limits`)
}
