// A budget never spends what it may not, and never stops a plan that has room. Each must hold with SDK hooks alone.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, it } from 'vitest'
import { isVersionAtLeast } from '../../src/base/version.js'
import {
  assignAgent,
  CONTINUATION,
  callBash,
  createCoarsePlan,
  createRunner,
  listSubtypes,
  OLDER_RELEASES,
  STOPPED,
  startPlanMock,
  WITH_HOOKS,
  WITH_INTERCEPTOR,
} from '../budget-harness.js'
import { COMMAND, listProcessesWithHome, listTranscripts, runOnMock, selectMatrix, useProject } from '../harness.js'

const WAIT = { maxPercent: 90, whenSpent: 'wait' }
const OPUS = 'claude-opus-4-6'
const LONG_TASK = { 'Go.': [callBash('true', { repeat: 9 }), {}] }

describe.each(selectMatrix([WITH_INTERCEPTOR, WITH_HOOKS], OLDER_RELEASES))(
  'fail-closed on $name',
  ({ version, defaults }) => {
    const { startRun, run } = createRunner(useProject(version, 'stock'), defaults)
    const hasInterceptor = !defaults && isVersionAtLeast(version, '0.3.321')
    const hasHeaders = hasInterceptor || !isVersionAtLeast(version, '0.3.242')

    it('own-usage, probe: paid headers that repeat after their reset cost one more request, also after a forget', async () => {
      const unified = {
        status: 'rejected',
        'representative-claim': 'five_hour',
        reset: '+2s',
        '5h-utilization': 1,
        '5h-reset': '+2s',
        'overage-status': 'allowed',
        'overage-in-use': 'true',
      }
      const mock = await startPlanMock(
        0,
        { 'Go.': [callBash('true', { unified, repeat: 9 }), {}] },
        { account: undefined },
      )
      const { waitForLog } = startRun(mock, { name: 'work', budget: { whenSpent: 'wait' } })
      await waitForLog('waiting')
      await expect.poll(mock.countRequests, { timeout: 15_000 }).toBe(2)
      await runOnMock(mock, COMMAND, ['usage', 'work', '--forget'])
      await sleep(1000)
      expect(mock.countRequests()).toBe(2)
    })

    it('scope: a paid Opus run stops after one request, while a Sonnet run on the account goes on', async () => {
      const account = { windows: { five_hour: { percent: 5 }, seven_day_opus: { percent: 100 } }, overage: true }
      const mock = await startPlanMock(
        0,
        { 'Go.': [callBash('sleep 0.3', { repeat: 5 }), {}], 'Other.': [callBash('sleep 0.05', { repeat: 12 }), {}] },
        { account },
      )
      const [opus, sonnet] = await Promise.all([
        run(mock, { name: 'work', model: OPUS }),
        run(mock, { name: 'work', prompt: 'Other.' }),
      ])
      expect({ opus: listSubtypes(opus), sonnet: listSubtypes(sonnet), paid: mock.countPaid() }).toEqual({
        opus: [STOPPED],
        sonnet: ['success'],
        paid: 1,
      })
      expect(listSubtypes(await run(mock, { name: 'work', model: OPUS }))).toEqual([STOPPED])
      expect(mock.countPaid()).toBe(1)
    })

    it.runIf(isVersionAtLeast(version, '0.3.220'))('gate: the agents of a workflow', async () => {
      const script =
        "export const meta = { name: 'w', description: 'd' }\nawait parallel(Array.from({ length: 20 }, () => () => agent('[mock agent a]')))"
      const responses = [{ tools: [{ name: 'Workflow', input: { script } }] }, { repeat: 2 }]
      const mock = await startPlanMock(84, {
        'Go.': responses,
        'Unused.': [{ subagents: [{ name: 'a' }] }, { agent: 'a' }],
      })
      const report = await run(mock, {})
      expect(mock.listRequests().filter(({ agent }) => agent)).not.toHaveLength(0)
      expect(mock.listRequests().filter(({ usedPercent }) => usedPercent >= 90)).toEqual([])
      expect({ lastResult: listSubtypes(report).at(-1), tasks: report.tasks }).toEqual({
        lastResult: STOPPED,
        tasks: ['stopped'],
      })
    })

    it.each(selectMatrix(['SIGKILL'], ['SIGTERM']))(
      'fail-closed: the CLI begins no request after its waiting host gets %s',
      async (signal) => {
        const mock = await startPlanMock(89, LONG_TASK)
        const { waitForLog, child } = startRun(mock, { budget: WAIT })
        await waitForLog('waiting')
        expect(listProcessesWithHome(mock.home).length).toBeGreaterThan(1)
        child.kill(signal)
        await expect.poll(() => listProcessesWithHome(mock.home), { timeout: 30_000 }).toEqual([])
        expect(mock.countRequests()).toBe(1)
      },
    )

    it.runIf(isVersionAtLeast(version, '0.3.169'))(
      'probe: workers that waited refresh first, and find another window full',
      async () => {
        const account = {
          windows: { five_hour: { percent: 95, reset: '+3s' }, seven_day: { percent: 50 } },
          overage: true,
        }
        const mock = await startPlanMock(0, LONG_TASK, { login: 'subscription', account })
        const runs = [1, 2, 3].map(() => startRun(mock, { name: 'work', budget: WAIT }))
        await runs[0].waitForLog('waiting')
        mock.account.set('seven_day', 100)
        expect((await Promise.all(runs.map(({ report }) => report))).map(listSubtypes)).toEqual([
          [STOPPED],
          [STOPPED],
          [STOPPED],
        ])
        expect(mock.countRequests()).toBe(0)
      },
    )

    it('payer: fast mode is refused before its first request', async () => {
      const mock = await startPlanMock(5, LONG_TASK)
      const { results } = await run(mock, { model: OPUS, settings: { fastMode: true } })
      expect(results).toMatchObject([{ subtype: STOPPED, errors: [expect.stringContaining('fast mode')] }])
      expect(mock.countRequests()).toBe(0)
    })

    it("payer: an inherited API key is unknown before its first request, and is not judged on the plan's usage", async () => {
      const mock = await startPlanMock(94, { 'Go.': [{}] })
      await run(mock, { name: 'work' })
      const env = { ANTHROPIC_API_KEY: 'dummy' }
      expect(mock.summarize(await run(mock, { name: 'work' }, env))).toEqual({
        results: ['unenforceable'],
        requests: 1,
      })
      const budget = { maxPercent: 90, whenUnknown: 'run' }
      expect(mock.summarize(await run(mock, { name: 'work', budget }, env))).toEqual({
        results: ['success'],
        requests: 2,
      })
    })

    it('fail-closed: a limit on the model in use is enforced, or unknown', async () => {
      const account = { windows: { five_hour: { percent: 5 }, seven_day_opus: { percent: 85 } }, overage: true }
      const mock = await startPlanMock(0, LONG_TASK, { account })
      const report = await run(mock, { model: OPUS, budget: { maxPercent: { seven_day_opus: 80 } } })
      expect(listSubtypes(report)).toEqual([hasHeaders ? STOPPED : 'unenforceable'])
      expect(mock.countRequests()).toBeLessThanOrEqual(1)
    })

    it('gate: slash commands that make a request', async () => {
      const mock = await startPlanMock(89, { 'Go.': [{ repeat: 3 }] })
      const report = await run(mock, { prompts: ['Go.', '/recap', '/rename'] })
      expect(mock.summarize(report)).toEqual({ results: ['success', STOPPED, STOPPED], requests: 1 })
    })

    it('fail-closed: a store that fails at the start', async () => {
      const mock = await startPlanMock(5, LONG_TASK)
      writeFileSync(join(mock.home, 'file'), '')
      const report = await run(mock, { name: 'work' }, { AGENT_SDK_RATE_LIMITS_HOME: join(mock.home, 'file') })
      expect(mock.summarize(report)).toEqual({ results: ['unenforceable'], requests: 0 })
    })

    it("wait: after a 429 on the model's own window, the turn finishes before a queued prompt, with its totals", async () => {
      const unified = { status: 'rejected', 'representative-claim': 'seven_day_sonnet', reset: '+2s' }
      const responses = [
        callBash('true', { repeat: 2 }),
        { status: 429, unified, delayMs: 400 },
        { text: 'Finished.' },
        { text: 'Later.' },
      ]
      const mock = await startPlanMock(5, { 'Go.': responses }, { routeByPrompt: false })
      const report = await run(mock, { budget: WAIT, prompts: ['Go.', 'Later.'], queuesAfterTools: 2 })
      expect(report.results).toMatchObject([
        { subtype: 'success', result: 'Finished.', num_turns: 3, usage: { input_tokens: 300 } },
        { subtype: 'success', result: 'Later.', usage: { input_tokens: 100 } },
      ])
      expect(report.budgets).toContain('waiting')
      const transcript = readFileSync(listTranscripts(mock)[0], 'utf8')
      expect(transcript.includes(CONTINUATION)).toBe(!hasInterceptor)
      expect(transcript.match(/"role":"user","content":"Later\."/g)).toHaveLength(1)
    })

    it('wait: maxTurns counts across a 429, and a run that reaches it and the limit together does not wait', async () => {
      const unified = { status: 'rejected', 'representative-claim': 'five_hour', reset: '+1s' }
      const responses = [callBash('true', { repeat: 3 }), { status: 429, unified }, callBash('true', { repeat: 9 })]
      const mock = await startPlanMock(5, { 'Go.': responses }, { routeByPrompt: false })
      const report = await run(mock, { budget: WAIT, maxTurns: 4 })
      expect(mock.summarize(report)).toEqual({ results: ['error_max_turns'], requests: 5 })
      expect(report.results[0].usage.input_tokens).toBe(400)

      mock.account.set('five_hour', 89)
      const together = await run(mock, { budget: WAIT, maxTurns: 1 })
      expect(mock.summarize(together)).toEqual({ results: ['error_max_turns'], requests: 6 })
      expect(together.budgets).not.toContain('waiting')
    })

    it('clean-stop: a subagent that the budget stopped does not look completed, to the host or the model', async () => {
      const mock = await startPlanMock(
        0,
        {
          'Go.': [{ subagents: [{ name: 'a' }] }, ...assignAgent('a', [callBash('true', { repeat: 5 })])],
        },
        createCoarsePlan(80),
      )
      const report = await run(mock, {})
      expect(mock.summarize(report)).toEqual({ results: [STOPPED], requests: 2 })
      expect(report).toMatchObject({
        tasks: ['stopped'],
        toolErrors: [expect.stringContaining('stopped before it finished')],
      })
      const transcript = readFileSync(
        listTranscripts(mock).find((file) => !file.includes('subagents')),
        'utf8',
      )
      expect(transcript).toMatch(/stopped before it finished|Request interrupted/)
    })

    it("host-process: the host's once() handler for a signal finishes", async () => {
      const mock = await startPlanMock(89, LONG_TASK)
      const { waitForLog, child, report } = startRun(mock, { name: 'work', budget: WAIT, onSignal: 'SIGTERM' })
      await waitForLog('waiting')
      child.kill('SIGTERM')
      expect((await report).hasCleanedUp).toBe(true)
    })

    it('host-process: a resumed query whose last prompt repeats a uuid ends', async () => {
      const mock = await startPlanMock(5, { 'Go.': [{}] })
      const spec = { prompts: ['Go.'], uuid: '6f1f8c0e-8a53-4c8e-9d57-0d3a2b6a1c11', endsInput: true }
      const { sessionId } = await run(mock, spec)
      expect(await run(mock, { ...spec, resume: sessionId })).not.toHaveProperty('thrown')
      expect(mock.countRequests()).toBe(1)
    })

    it("host-process: an agent's initialPrompt and an error of the prompt iterator are as without a budget", async () => {
      const mock = await startPlanMock(5, { 'Go.': [{ repeat: 4 }] }, { routeByPrompt: false })
      const agent = { agent: 'x', agents: { x: { description: 'd', prompt: 'p', initialPrompt: 'First.' } } }
      const describeRun = ({ results, thrown }) => ({ turns: results.map(({ num_turns }) => num_turns), thrown })
      for (const spec of [agent, { failsPrompts: true }]) {
        expect(describeRun(await run(mock, spec))).toEqual(describeRun(await run(mock, { ...spec, budget: undefined })))
      }
    })
  },
)
