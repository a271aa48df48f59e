// An ordinary consumer. Its argument is JSON to add to the options.
import { query } from '@anthropic-ai/claude-agent-sdk'

async function main() {
  const seen = { buckets: null, snapshot: null, result: null }
  const options = { settingSources: [], ...JSON.parse(process.argv[2] ?? '{}') }
  for await (const message of query({ prompt: 'Go on.', options })) {
    if (message.type === 'rate_limit_event')
      seen.buckets = message.rate_limit_info.buckets?.five_hour.utilization ?? null
    if (message.type === 'rate_limits_snapshot') seen.snapshot = message.rate_limits.five_hour.used_percentage
    if (message.type === 'result') seen.result = message.subtype
  }
  console.log(JSON.stringify(seen))
}
main()
