import { readFileSync } from 'node:fs'
import { basename } from 'node:path'
import { describe, expect, it } from 'vitest'
import {
  callBash,
  createRunner,
  listSubtypes,
  OLDER_RELEASES,
  STOPPED,
  startPlanMock,
  WITH_HOOKS,
  WITH_INTERCEPTOR,
} from '../budget-harness.js'
import { listProcessesWithHome, listTranscripts, selectMatrix, useProject } from '../harness.js'

const budget = { maxPercent: 90, whenSpent: 'wait' }
const createResettingPlan = (reset: string, percent: number, overage = true) => ({
  account: { windows: { five_hour: { percent, reset } }, overage },
})

describe.each(selectMatrix([WITH_INTERCEPTOR, WITH_HOOKS], OLDER_RELEASES))(
  'wait on $name',
  ({ version, defaults }) => {
    const { startRun, run } = createRunner(useProject(version, 'stock'), defaults)

    it('pauses in place, shows it, and goes on at the reset; a second run waits at its start', async () => {
      const mock = await startPlanMock(
        0,
        { 'Go.': [callBash('echo ran'), {}], 'Other.': [{}] },
        createResettingPlan('+3s', 89),
      )
      const first = startRun(mock, { budget, name: 'work' })
      await first.waitForLog('waiting')
      const [report, other] = await Promise.all([first.report, run(mock, { budget, name: 'work', prompt: 'Other.' })])
      expect(report).toMatchObject({ budgets: ['spent', 'waiting', 'ok'], toolResults: ['ran'] })
      expect({ first: listSubtypes(report), second: listSubtypes(other) }).toEqual({
        first: ['success'],
        second: ['success'],
      })
      expect(mock.listRequests().map(({ atMs }) => atMs >= mock.timeOf('+3s') + 2000)).toEqual([false, true, true])
      expect(mock.exchanges.filter(({ kind }) => kind === 'usage')).toEqual([])
    })

    it('holds a background subagent of a one-shot query, whose result has long been sent', async () => {
      const work = [callBash('sleep 0.7', { agent: 'a' }), { agent: 'a' }]
      const script = { 'Go.': [{ subagents: [{ name: 'a', background: true }] }, ...work, { repeat: 2 }] }
      const mock = await startPlanMock(0, script, createResettingPlan('+5s', 87))
      // Stands for the ten minutes after which the CLI takes a silent subagent for stalled.
      const report = await run(mock, { budget }, { CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS: '1500' })
      expect(report.budgets).toContain('waiting')
      expect(new Set(listSubtypes(report))).toEqual(new Set(['success']))
      expect(mock.listRequests().map(({ atMs }) => atMs >= mock.timeOf('+5s'))).toEqual([
        false,
        false,
        false,
        true,
        true,
      ])
    })

    it('queues a prompt that is sent meanwhile', async () => {
      const mock = await startPlanMock(
        0,
        { 'Go.': [callBash(), { repeat: 2 }], 'Later.': [{}] },
        createResettingPlan('+2s', 89),
      )
      const report = await run(mock, { budget, prompts: ['Go.', 'Later.'], onWait: 'prompt' })
      expect(new Set(listSubtypes(report))).toEqual(new Set(['success']))
      expect(mock.listRequests().filter(({ atMs }) => atMs < mock.timeOf('+2s'))).toHaveLength(1)
      expect(mock.countRequests()).toBeGreaterThan(1)
    })

    it.each(selectMatrix(['close', 'abort'], ['interrupt', 'return']))(
      'is ended by %s, with no request and no success, and the session resumes with its tool result',
      async (onWait) => {
        const mock = await startPlanMock(89, { 'Go.': [callBash('echo $((6 * 7))-done'), {}], 'Again.': [{}] })
        const report = await run(mock, { budget, onWait })
        await expect.poll(() => listProcessesWithHome(mock.home), { timeout: 30_000 }).toEqual([])
        expect(report.budgets).toContain('waiting')
        expect(listSubtypes(report)).not.toContain('success')
        expect(mock.countRequests()).toBe(1)

        mock.account.set('five_hour', 0)
        const { results } = await run(mock, { prompt: 'Again.', resume: report.sessionId })
        expect(results).toMatchObject([{ subtype: 'success', session_id: report.sessionId }])
        const transcript = listTranscripts(mock).find((file) => basename(file) === `${report.sessionId}.jsonl`)
        expect(readFileSync(transcript, 'utf8')).toContain('42-done')
      },
    )

    it.each([
      ['after its tools', ['Go.', 'Again.'], [STOPPED, 'success']],
      ['at its prompt', ['Again.', 'Go.', 'Again.'], ['success', STOPPED, 'success']],
    ])('leaves the session alive when a turn is interrupted %s', async (_, prompts, results) => {
      const mock = await startPlanMock(89, { 'Go.': [callBash(), {}], 'Again.': [{}] })
      const report = await run(mock, { budget, prompts, onWait: 'escape' })
      expect({ results: listSubtypes(report), requests: mock.countRequests(), thrown: report.thrown }).toEqual({
        results,
        requests: 2,
        thrown: undefined,
      })
    })

    it('is ended by a budget that makes room', async () => {
      const mock = await startPlanMock(89, { 'Go.': [callBash(), {}] })
      expect(await run(mock, { budget, onWait: 'raise' })).toMatchObject({
        budgets: ['spent', 'waiting', 'ok'],
        results: [{ subtype: 'success' }],
      })
    })
  },
)
