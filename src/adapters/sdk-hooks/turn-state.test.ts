import { expect, it } from 'vitest'
import { createUnknownRefusal } from '../../budget/admission.js'
import { classifyResult, INITIAL_TURN_STATE, reduceTurn } from './turn-state.js'

const refusal = createUnknownRefusal('a test')
const refuse = (fields = {}) => ({ type: 'refused', refusal, isAbrupt: false, resumes: false, ...fields })
const reduceAll = (events) => events.reduce(reduceTurn, INITIAL_TURN_STATE)
const [HOOK_STOPPED, API_ERROR] = [{ terminal_reason: 'hook_stopped' }, { is_error: true, usage: { input_tokens: 3 } }]
const STOP_HOOKS_BLOCKED = { type: 'stop-hooks-blocked', refusal }
const RATE_LIMITED = [refuse({ isAbrupt: true, resumes: true }), { type: 'result', result: API_ERROR }]

it.each([
  ['a turn with no refusal', [], HOOK_STOPPED, 'pass'],
  ['a turn that a hook refused', [refuse()], HOOK_STOPPED, 'mark-stopped'],
  ['a turn that finished despite a refusal', [refuse()], { terminal_reason: 'completed' }, 'pass'],
  ['an error with another cause', [refuse()], API_ERROR, 'pass'],
  ['an error that the budget caused', [refuse({ isAbrupt: true })], API_ERROR, 'mark-stopped'],
  ['a 429 under wait', RATE_LIMITED.slice(0, 1), API_ERROR, 'resume'],
  ['a queued prompt that overtook the continuation', [...RATE_LIMITED, { type: 'prompt-deferred' }], {}, 'drop'],
  [
    'a blocked Stop hook that asked for nothing',
    [STOP_HOOKS_BLOCKED],
    { terminal_reason: 'stop_hook_prevented' },
    'mark-completed',
  ],
  [
    'a blocked Stop hook that asked for more',
    [STOP_HOOKS_BLOCKED, { type: 'message', isSynthetic: true }],
    {},
    'mark-stopped',
  ],
  ['the turn after a stopped one', [refuse(), { type: 'result', result: HOOK_STOPPED }], HOOK_STOPPED, 'pass'],
])('classifies the result of %s', (_name, events, result, expected) => {
  expect(classifyResult(reduceAll(events), result).type).toBe(expected)
})

it('counts tool batches and usage across waits', () => {
  const segment = [{ type: 'tool-batch' }, ...RATE_LIMITED, { type: 'resumed' }]
  expect(reduceAll([...segment, ...segment])).toMatchObject({
    toolBatchCount: 2,
    withheldResult: { num_turns: 2, usage: { input_tokens: 6 } },
  })
})

it("keeps a subagent's refusal for the next turn, unless the caller ended the wait", () => {
  const reduceAfterRefusal = (fields) =>
    reduceAll([
      { type: 'refused-elsewhere', refusal: { ...refusal, ...fields } },
      { type: 'result', result: {} },
    ])
  expect(reduceAfterRefusal({}).pendingRefusal).toEqual(refusal)
  expect(reduceAfterRefusal({ isWaitAborted: true }).pendingRefusal).toBeUndefined()
})
