/** A failure the user can act on: its message is printed as it is, without a stack. */
export class UserError extends Error {
  override name = 'UserError'
}

/** Invalid arguments or input for a command. */
export class UsageError extends UserError {
  override name = 'UsageError'
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}
