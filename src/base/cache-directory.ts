import envPaths from 'env-paths'

export function getDefaultCache(): string {
  return process.env.AGENT_SDK_RATE_LIMITS_CACHE || envPaths('agent-sdk-rate-limits', { suffix: '' }).cache
}
