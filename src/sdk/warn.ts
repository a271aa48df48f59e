/** Reports an error without affecting the conversation. */
export function emitWarning(message: string, cause?: unknown): void {
  const detail = cause instanceof Error ? (cause.stack ?? cause.message) : typeof cause === 'string' ? cause : undefined
  process.emitWarning(message, { type: 'AgentSdkRateLimitsWarning', detail })
}
