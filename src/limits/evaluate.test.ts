import { expect, it } from 'vitest'
import { EMPTY_LEDGER } from '../estimate/ledger.js'
import { toAccountObservations } from '../usage/scope.js'
import { evaluateFirstRequest, isUsageKnown } from './evaluate.js'
import { parseBudget } from './parse-budget.js'
import { createUsageView } from './view.js'
import { toSpentState } from './violations.js'

const NOW = 1_800_000_000
const toIso = (inSeconds) => new Date((NOW + inSeconds) * 1000).toISOString()
const createReading = (kind, utilization, inSeconds = 100) => ({ kind, utilization, resetsAt: NOW + inSeconds })
const createSpent = (windows, inSeconds = 100, reason = 'limit') => ({
  state: 'spent',
  reason,
  windows,
  resumesAt: toIso(inSeconds),
})
const OK = { state: 'ok' }
const low = [createReading('five_hour', 0.1)]
const full = [createReading('five_hour', 1)]
const createStatus = (name, kind) => ({ outcome: name, claims: [{ kind, resetsAtSeconds: NOW + 100 }] })

it.each([
  ['no reading', {}, [], undefined, { state: 'unknown' }],
  ['just under', { maxPercent: 90 }, [createReading('five_hour', 0.89)], undefined, OK],
  [
    'no room for a first request',
    { maxPercent: 90 },
    [createReading('five_hour', 0.8999)],
    undefined,
    createSpent(['five_hour']),
  ],
  ['at the limit', { maxPercent: 29 }, [createReading('five_hour', 0.29)], undefined, createSpent(['five_hour'])],
  [
    'the later of two resets',
    { maxPercent: 90 },
    [createReading('five_hour', 0.9), createReading('seven_day', 0.95, 900)],
    undefined,
    createSpent(['five_hour', 'seven_day'], 900),
  ],
  ['a window not named is at 100', { maxPercent: { seven_day: 70 } }, full, undefined, createSpent(['five_hour'])],
  [
    'a block with no reading',
    {},
    low,
    createStatus('rejected', 'seven_day'),
    createSpent(['seven_day'], 100, 'blocked'),
  ],
  ['overage', {}, low, createStatus('overage', 'seven_day'), createSpent(['seven_day'], 100, 'overage')],
  ['overage allowed', { allowOverage: true }, full, createStatus('overage', 'five_hour'), OK],
  [
    'overage allowed, under a limit',
    { allowOverage: true, maxPercent: 90 },
    full,
    undefined,
    createSpent(['five_hour']),
  ],
  [
    'overage allowed, but blocked',
    { allowOverage: true },
    full,
    createStatus('rejected', 'five_hour'),
    createSpent(['five_hour'], 100, 'blocked'),
  ],
  ['refused', {}, low, { outcome: 'rejected', claims: [], reason: 'credits_required' }, OK],
  [
    "a model's window",
    { maxPercent: 50 },
    [...low, createReading('seven_day_opus', 1)],
    createStatus('rejected', 'seven_day_opus'),
    OK,
  ],
  [
    "a model's window, named",
    { maxPercent: { seven_day_opus: 100 } },
    low,
    createStatus('rejected', 'seven_day_opus'),
    createSpent(['seven_day_opus'], 100, 'blocked'),
  ],
  [
    'a window by its other name',
    { maxPercent: { seven_day_fable: 50 } },
    [createReading('seven_day_overage_included', 0.6)],
    undefined,
    createSpent(['seven_day_overage_included']),
  ],
])('the state of a budget: %s', (_name, budget, readings, status, expected) => {
  const timing = { startedAtMs: NOW * 1000, arrivedAtMs: NOW * 1000 }
  const view = createUsageView(toAccountObservations({ readings, status }, timing, [], {}), EMPTY_LEDGER, NOW * 1000)
  const limits = parseBudget(budget)
  const violations = evaluateFirstRequest(view, limits)
  const state =
    violations.length > 0 ? toSpentState(violations) : { state: isUsageKnown(view, limits) ? 'ok' : 'unknown' }
  expect(state).toEqual(expected)
})

it.each([
  [{ maxPercent: { seven_day_opsu: 80 } }, 'seven_day_opus'],
  [{ maxPercent: 0.8 }, 'fraction'],
  [{ maxRunPercent: { weekly: 10 } }, 'weekly'],
  [{ maxPercentage: 80 }, 'maxPercentage'],
])('rejects %j', (budget, cause) => {
  expect(() => parseBudget(budget)).toThrow(cause)
})
