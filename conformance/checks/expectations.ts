import { isDeepStrictEqual } from 'node:util'
import type { StateRecord, StepRecord, Usage, UsageChange } from '../driver/recording.js'
import type { Expectation, ExpectedChange, Step } from '../fixture/schema.js'
import type { Rule } from '../rules.js'
import { getContent, listEvents, listSnapshots, mapValues, pickFields, type Times } from './views.js'

type Field = Exclude<keyof Expectation, 'rule' | 'needs' | 'without'>
type Expected<Name extends Field> = NonNullable<Expectation[Name]>

type Reader<Name extends Field> = {
  /** The rule that this field counts toward when its block names none. */
  rule: Rule | ((step: Step, expected: Expected<Name>) => Rule)
  read(record: StepRecord, expected: Expected<Name>, times: Times): unknown
}

const toPercentages = ({ rateLimits }: Usage) =>
  Object.fromEntries(rateLimits.map((window) => [window.kind, window.percentUsed]))
const toFractions = (windows: Record<string, { utilization: number }>) =>
  mapValues(windows, (window) => window.utilization)
const listSnapshotPercentages = ({ messages }: StepRecord) =>
  listSnapshots(messages).map((windows) => mapValues(windows, (window) => window.used_percentage))
const getSnapshotRule = (step: Step): Rule => (step.responses?.length ? 'b-per-response' : 'b-reset')

function toUsageView(usage: UsageChange, expected: ExpectedChange, times: Times): unknown {
  const resets = usage.rateLimits.map(({ kind, resetsAt }) => [
    kind,
    times.describeIso(resetsAt, expected.resetsAt?.[kind]),
  ])
  const view = {
    ...usage,
    rateLimits: toPercentages(usage),
    resetsAt: Object.fromEntries(resets),
    budget: usage.budget?.state,
    hasCost: (usage.cost?.usd ?? 0) > 0,
    previous: usage.previous && ('previous' in usage.previous ? 'nested' : toPercentages(usage.previous)),
  }
  return pickFields(view, expected)
}

function toChangesView(changes: UsageChange[], expected: ExpectedChange[], times: Times): unknown {
  return changes.map((change, index) =>
    toUsageView(change, expected[index] ?? { cause: 'turn', rateLimits: {} }, times),
  )
}

function toStateView(
  stateRecord: StateRecord | undefined,
  record: StepRecord,
  expected: Expected<'plan' | 'budget'>,
  times: Times,
) {
  if (stateRecord?.resumesAt === undefined) return pickFields(stateRecord, expected)
  const seconds = (Date.parse(stateRecord.resumesAt) - record.endedAtMs) / 1000
  const { resumesWithinSeconds: limit = 0 } = expected
  const resumesWithinSeconds = seconds > 0 && seconds <= limit ? limit : seconds
  return pickFields(
    { ...stateRecord, resumesAt: times.describeIso(stateRecord.resumesAt, expected.resumesAt), resumesWithinSeconds },
    expected,
  )
}

const READERS: { [Name in Field]: Reader<Name> } = {
  buckets: {
    rule: 'a-buckets',
    read: ({ messages }) =>
      listEvents(messages)
        .map((info) => (info.buckets ? toFractions(info.buckets) : null))
        .filter((buckets, index, all) => index === 0 || !isDeepStrictEqual(buckets, all[index - 1])),
  },
  events: {
    rule: (_step, expected) => (expected === 0 ? 'a-quiet' : 'a-live'),
    read: ({ messages }) => listEvents(messages).length,
  },
  lastEvent: {
    rule: 'a-utilization',
    read: ({ messages }, expected, times) =>
      pickFields(times.describeTimes(listEvents(messages).at(-1) ?? {}), expected),
  },
  unifiedWindows: {
    rule: 'unified-windows',
    read: ({ messages }) => toFractions(listEvents(messages).at(-1)?.unifiedWindows ?? {}),
  },
  snapshots: { rule: getSnapshotRule, read: listSnapshotPercentages },
  lastSnapshot: { rule: getSnapshotRule, read: (record) => listSnapshotPercentages(record).at(-1) },
  resets: {
    rule: 'units',
    read({ messages }, _expected, times) {
      const inBuckets = mapValues(listEvents(messages).at(-1)?.buckets ?? {}, (bucket) =>
        times.describeSeconds(bucket.resetsAt),
      )
      const inSnapshot = mapValues(listSnapshots(messages).at(-1) ?? {}, (window) =>
        times.describeSeconds(window.resets_at),
      )
      return isDeepStrictEqual(inBuckets, inSnapshot) ? inBuckets : { inBuckets, inSnapshot }
    },
  },
  changes: {
    rule: (step) => (step.prompt ? 'coalesced' : 'edge'),
    read: ({ changes }, expected, times) => toChangesView(changes, expected, times),
  },
  modChanges: { rule: 'mod', read: ({ modChanges }, expected, times) => toChangesView(modChanges, expected, times) },
  alerts: { rule: 'threshold', read: ({ alerts }) => alerts.map((alert) => `${alert.kind}@${alert.threshold}`) },
  current: { rule: 'edge', read: ({ current }, expected, times) => current && toUsageView(current, expected, times) },
  plan: {
    rule: (_step, expected) => (expected.windows ? 'blocks' : 'plan'),
    read: (record, expected, times) => toStateView(record.current?.plan, record, expected, times),
  },
  budget: {
    rule: 'gate',
    read: (record, expected, times) => toStateView(record.current?.budget, record, expected, times),
  },
  requests: { rule: 'gate', read: ({ requests }) => requests },
  result: {
    rule: 'clean-stop',
    read: ({ messages }, expected) =>
      pickFields(
        messages.findLast(({ type }) => type === 'result'),
        expected,
      ),
  },
  refresh: {
    rule: 'pull',
    read({ refresh }, expected) {
      const outcome = refresh && (refresh.refreshed ? 'refreshed' : refresh.reason)
      return outcome && Array.isArray(expected) && expected.includes(outcome) ? expected : outcome
    },
  },
  requestRecords: {
    rule: 'settlement',
    read: ({ requestRecords }, expected) =>
      requestRecords.map((record, index) => pickFields(record, expected[index] ?? {})),
  },
  pulls: { rule: 'pull', read: ({ pulls }) => pulls },
  toolOutput: {
    rule: 'no-trace',
    read: ({ messages }) =>
      messages.flatMap(getContent).flatMap((block) => (block.type === 'tool_result' ? block.content : [])),
  },
}

export type FieldCheck = {
  rule: Rule
  check: string
  expected: unknown
  read(record: StepRecord, times: Times): unknown
}

function createFieldCheck<Name extends Field>(name: Name, expectation: Expectation, step: Step): FieldCheck[] {
  const expected = expectation[name]
  if (expected === undefined || expected === null) return []
  const { rule, read } = READERS[name]
  return [
    {
      rule: expectation.rule ?? (typeof rule === 'string' ? rule : rule(step, expected)),
      check: name,
      expected,
      read: (record, times) => read(record, expected, times),
    },
  ]
}

/** One check for each field of an `expect` block. */
export function listChecks(expectation: Expectation, step: Step): FieldCheck[] {
  return (Object.keys(READERS) as Field[]).flatMap((name) => createFieldCheck(name, expectation, step))
}
