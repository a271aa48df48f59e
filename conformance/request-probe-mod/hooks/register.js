// The attributes that settlement relies on. The others identify the user, and are not written.
const NAMES = ['model', 'input_tokens', 'output_tokens', 'cache_read_tokens', 'cache_creation_tokens', 'request_id']

export function register(on) {
  let count = 0
  on('telemetry.log', { to: 'collector', event: 'api_request' }, async ($, event, next) => {
    const record = Object.fromEntries(NAMES.map((name) => [name, event.attributes[name]]))
    await $.fs.write(
      `request-${count++}.json`,
      JSON.stringify({ ...record, has_agent_id: 'agent_id' in event.attributes }),
    )
    return next(event)
  })
}
