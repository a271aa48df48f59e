// The invariants that every replay must satisfy.
import type { Message, Recording } from '../driver/recording.js'
import type { Step } from '../fixture/schema.js'
import type { Comparison } from './result.js'

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/

const listMessages = ({ steps }: Recording): Message[] => steps.flatMap((step) => step.messages)

function listOrderErrors(messages: Message[]): string[] {
  const errors = new Set<string>()
  const uuids = new Set<unknown>()
  let sessionId: string | undefined
  for (const message of messages) {
    if (message.type === 'system' && message.subtype === 'init') sessionId = message.session_id
    if (message.type !== 'rate_limits_snapshot') continue
    if (sessionId === undefined) errors.add('a snapshot came before the first init')
    else if (message.session_id !== sessionId) errors.add('a snapshot has an old session_id')
    if (!UUID.test(String(message.uuid)) || uuids.has(message.uuid)) errors.add('a snapshot has no uuid of its own')
    uuids.add(message.uuid)
  }
  return uuids.size === 0 ? ['there was no snapshot to check'] : [...errors]
}

export function listInvariants(steps: Step[], recording: Recording): Comparison[] {
  const messages = listMessages(recording)
  const countServed = (kind: string): number => recording.exchanges.filter((exchange) => exchange.kind === kind).length
  const lastResult = messages.findLast(({ type }) => type === 'result')
  // The SDK throws after an error result. A budget's stop is not an error result of the SDK's.
  const endsInError = lastResult?.is_error === true && lastResult.subtype !== 'error_plan_budget'
  const expectsSnapshots = steps.some((step) =>
    step.expect?.some((expectation) => expectation.snapshots?.length || expectation.lastSnapshot),
  )
  const scripted = steps.flatMap((step) => step.responses ?? []).reduce((sum, { repeat = 1 }) => sum + repeat, 0)
  const comparisons: Comparison[] = [
    {
      rule: 'replay',
      check: 'requests',
      expected: { scripted: scripted, unscripted: 0, error: null },
      actual: {
        scripted: countServed('scripted'),
        unscripted: countServed('unscripted'),
        error: recording.error ?? (endsInError ? null : (recording.thrown ?? null)),
      },
    },
    {
      rule: 'no-trace',
      check: 'messages and options',
      expected: { foreignTypes: [], areOptionsIntact: true },
      actual: {
        foreignTypes: messages.map(({ type }) => type).filter((type) => type.includes('agent_sdk_rate_limits')),
        areOptionsIntact: recording.areOptionsIntact,
      },
    },
  ]
  if (expectsSnapshots)
    comparisons.push({ rule: 'b-order', check: 'order', expected: [], actual: listOrderErrors(messages) })
  return comparisons
}
