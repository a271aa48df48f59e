export const HEADER_LINE_TYPE = 'agent_sdk_rate_limits_headers'
export const HEADER_PREFIX = 'anthropic-ratelimit-unified-'

/** One response, as the preload or the interceptor reports it. `headers` are named without their prefix. */
export type HeaderLine = {
  type: typeof HEADER_LINE_TYPE
  status: number
  startedAtMs: number
  arrivedAtMs: number
  headers: Record<string, string>
}
