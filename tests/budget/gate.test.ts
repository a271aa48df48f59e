// Every way in which the CLI begins a model request, counted at the mock.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { getBundledCli } from '../../scripts/lib/development-sdk.js'
import {
  assignAgent,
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
import {
  createFixture,
  createResponse,
  FIRST_WITH_BUDGET,
  LATEST,
  SCRIPT_CLI,
  selectMatrix,
  startTestMock,
  useProject,
} from '../harness.js'

const outputFormat = { type: 'json_schema', schema: { type: 'object' } }

describe.each(selectMatrix([WITH_INTERCEPTOR, WITH_HOOKS], OLDER_RELEASES))(
  'gate on $name',
  ({ version, defaults }) => {
    const sdk = useProject(version, 'stock')
    const { startRun, run } = createRunner(sdk, defaults)

    it('gate, clean-stop: the running tool finishes, no request follows, and the session resumes', async () => {
      const mock = await startPlanMock(88, {
        'Go.': [callBash('sleep 0.3; echo finished', { repeat: 5 })],
        'Again.': [{}],
      })
      const report = await run(mock, {})
      expect(mock.countRequests()).toBe(2)
      expect(report.toolResults).toEqual(['finished', 'finished'])
      expect(report.thrown).toBeUndefined()
      const budget_stop = {
        state: 'spent',
        windows: ['five_hour'],
        resumesAt: new Date(mock.timeOf('+5h')).toISOString(),
      }
      expect(report.results).toMatchObject([
        {
          subtype: STOPPED,
          is_error: true,
          errors: [expect.stringMatching(/spent.*five_hour is at 90%, and the limit is 90%/)],
          budget_stop,
        },
      ])
      // The gate asks the CLI for these, and the caller did not.
      expect(report.types.filter((type) => ['stream_event', 'status', 'session_state_changed'].includes(type))).toEqual(
        [],
      )

      mock.account.set('five_hour', 0)
      const { session_id } = report.results[0]
      expect((await run(mock, { prompt: 'Again.', resume: session_id })).results).toMatchObject([
        { subtype: 'success', session_id },
      ])
    })

    it('gate: decides after the usage of a stream that ends after its tool', async () => {
      const mock = await startPlanMock(89, { 'Go.': [callBash('true', { holdMs: 300, repeat: 3 })] })
      expect(mock.summarize(await run(mock, {}))).toEqual({ results: [STOPPED], requests: 1 })
    })

    it('clean-stop: a turn that ends by itself stays a success, and later prompts make no request', async () => {
      const mock = await startPlanMock(89, { 'Go.': [{ text: 'All done.' }] })
      const report = await run(mock, { prompts: ['Go.', 'Go.', '/compact'] })
      expect(mock.summarize(report)).toEqual({ results: ['success', STOPPED, STOPPED], requests: 1 })
      expect(report.results[0]).toMatchObject({ result: 'All done.', is_error: false })
      expect(report.results[0].terminal_reason ?? 'completed').toBe('completed')
    })

    it('gate: prompts that were queued, from a stream that has ended', async () => {
      const mock = await startPlanMock(89, { 'Go.': [{ delayMs: 500 }] })
      const report = await run(mock, { prompts: ['Go.', 'Go.', 'Go.'], queuesAtInit: true })
      expect(mock.countRequests()).toBe(1)
      expect(report.thrown).toBeUndefined()
      // The CLI can join queued prompts into one turn.
      expect(listSubtypes(report).join()).toMatch(/^success(,error_plan_budget){1,2}$/)
    })

    it.for(['query', 'startup', 'prewarm'])(
      'gate: a budget that is spent at the start makes no request: %s',
      async (entry, { skip }) => {
        skip(entry === 'prewarm' && version !== LATEST)
        // With a stored login and a prompt of some length, the CLI would also ask for a title.
        const prompt = 'Please refactor the parser so that it handles nested lists.'
        const mock = await startPlanMock(94, { [prompt]: [{}] }, { login: 'subscription' })
        await run(mock, { name: 'work', prompt, budget: {} })
        expect(mock.countRequests()).toBe(1)
        expect(mock.summarize(await run(mock, { name: 'work', prompt, entry }))).toEqual({
          results: [STOPPED],
          requests: 1,
        })
      },
    )

    it.each([false, true])(
      "gate: a subagent does not start before its parent's usage is known (background: %s)",
      async (background) => {
        const parent = { subagents: [{ name: 'a', background }], holdMs: 400 }
        const mock = await startPlanMock(89, { 'Go.': [parent, ...assignAgent('a', [{}]), {}] })
        expect(mock.summarize(await run(mock, {}))).toEqual({ results: [STOPPED], requests: 1 })
      },
    )

    it('gate: a tool that makes a model request of its own', async () => {
      const mock = await startPlanMock(89, {
        'Go.': [{ tools: [{ name: 'WebSearch', input: { query: 'anything' } }], holdMs: 300 }, {}],
      })
      expect(mock.summarize(await run(mock, {}))).toEqual({ results: [STOPPED], requests: 1 })
    })

    it('gate: parallel subagents each stop, and so does their parent', async () => {
      const parent = { subagents: [{ name: 'a' }, { name: 'b' }] }
      const work = [callBash('sleep 0.5', { repeat: 5 })]
      const mock = await startPlanMock(87, {
        'Go.': [parent, ...assignAgent('a', work), ...assignAgent('b', work), {}],
      })
      expect(mock.summarize(await run(mock, {}))).toEqual({ results: [STOPPED], requests: 3 })
    })

    it('gate: a background subagent of a one-shot query stops, and the turn that it would start', async () => {
      const parent = { subagents: [{ name: 'a', background: true }] }
      const mock = await startPlanMock(
        0,
        {
          'Go.': [parent, ...assignAgent('a', [callBash('sleep 0.7', { repeat: 9 })]), { repeat: 3 }],
        },
        createCoarsePlan(70),
      )
      const report = await run(mock, {})
      expect({ lastResult: listSubtypes(report).at(-1), requests: mock.countRequests() }).toEqual({
        lastResult: STOPPED,
        requests: 4,
      })
    })

    it('gate: the turn that a background shell starts after the result', async () => {
      const shell = { tools: [{ name: 'Bash', input: { command: 'sleep 1', run_in_background: true } }] }
      const mock = await startPlanMock(88, { 'Go.': [shell, { repeat: 3 }] })
      expect(mock.summarize(await run(mock, {}))).toEqual({ results: ['success', STOPPED], requests: 2 })
    })

    it('gate: the request after an automatic compaction', async () => {
      const tokens = { input: 150_000 }
      const mock = await startTestMock(
        createFixture([
          createResponse(0.1),
          createResponse(0.11, callBash('true', { tokens })),
          createResponse(0.9, { text: '<summary>Summary.</summary>' }),
          createResponse(0.91),
        ]),
      )
      const report = await run(mock, { prompts: ['One.', 'Two.'] }, { CLAUDE_CODE_AUTO_COMPACT_WINDOW: '100000' })
      expect(report.types).toContain('compact_boundary')
      expect({
        results: listSubtypes(report),
        requests: mock.exchanges.filter(({ kind }) => kind === 'scripted').length,
      }).toEqual({ results: ['success', STOPPED], requests: 3 })
      expect(report.thrown).toBeUndefined()
    })

    it("gate: the request that a Stop hook asks for, the caller's or a settings file's", async () => {
      const mock = await startPlanMock(89, { 'Go.': [{ repeat: 3 }] })
      expect(mock.summarize(await run(mock, { hook: 'insists' }))).toEqual({ results: [STOPPED], requests: 1 })

      mock.account.set('five_hour', 89)
      const command = `echo '{"decision":"block","reason":"Not yet."}'`
      const settings = { hooks: { Stop: [{ hooks: [{ type: 'command', command }] }] } }
      // disableAllHooks also disables this hook.
      if (defaults) return
      expect(mock.summarize(await run(mock, { settings }))).toEqual({ results: [STOPPED], requests: 2 })
    })

    it('clean-stop: a turn that has not yet delivered its structured output is not finished', async () => {
      const mock = await startPlanMock(89, { 'Go.': [{ repeat: 3 }] })
      expect(mock.summarize(await run(mock, { outputFormat }))).toEqual({ results: [STOPPED], requests: 1 })
    })

    it('clean-stop: a structured output from the response that spent the budget is kept, with no wait', async () => {
      const mock = await startPlanMock(89, {
        'Go.': [{ tools: [{ name: 'StructuredOutput', input: { answer: 1 } }] }, {}],
      })
      // The oldest CLI needs one more request to end such a turn.
      const [subtype, whenSpent] = version === FIRST_WITH_BUDGET ? [STOPPED, 'stop'] : ['success', 'wait']
      const { results } = await run(mock, { outputFormat, budget: { maxPercent: 90, whenSpent } })
      expect({ results, requests: mock.countRequests() }).toMatchObject({
        results: [{ subtype, structured_output: { answer: 1 } }],
        requests: 1,
      })
    })

    it('gate: a retry, once another worker has spent the budget', async () => {
      const mock = await startPlanMock(
        89,
        { 'Go.': [{ status: 529, headers: { 'retry-after': '8' } }], 'Other.': [{}] },
        { retries: 3, ...createCoarsePlan(80) },
      )
      const other = { name: 'work', prompt: 'Other.', budget: { maxPercent: 100 } }
      await run(mock, other)
      const { report } = startRun(mock, { name: 'work' })
      await expect.poll(mock.countRequests, { timeout: 30_000 }).toBe(2)
      await run(mock, other)
      expect({
        results: listSubtypes(await report),
        requests: mock.countRequests(),
        thrown: (await report).thrown,
      }).toEqual({ results: [STOPPED], requests: 3, thrown: undefined })
    })

    it("own-hooks: the caller's hooks run, their options are intact, and the gate decides after a slow one", async () => {
      const mock = await startPlanMock(88, { 'Go.': [callBash('true', { repeat: 3 })], 'Other.': [{}] })
      const { report } = startRun(mock, { name: 'work', hook: 'held', includePartialMessages: true })
      await expect.poll(mock.countRequests, { timeout: 30_000 }).toBe(1)
      await run(mock, { name: 'work', prompt: 'Other.' })
      writeFileSync(join(mock.home, 'release'), '')
      expect(await report).toMatchObject({ hookCalls: 1, isIntact: true, results: [{ subtype: STOPPED }] })
      expect((await report).types).toContain('stream_event')
      expect(mock.countRequests()).toBe(2)
    })

    it('clean-stop: a 429 for a full window is a stop too, and the iterator does not throw', async () => {
      const mock = await startPlanMock(0, { 'Go.': [{}] }, { account: { windows: { five_hour: { percent: 100 } } } })
      const report = await run(mock, {})
      expect({ results: listSubtypes(report), thrown: report.thrown }).toEqual({
        results: [STOPPED],
        thrown: undefined,
      })
    })

    it("fail-closed: responses without usage stop the run, unless whenUnknown is 'run'", async () => {
      const mock = await startPlanMock(0, { 'Go.': [callBash(), {}] }, { account: undefined })
      expect((await run(mock, {})).results).toMatchObject([
        { subtype: STOPPED, budget_stop: { state: 'unknown' }, errors: [expect.stringContaining('no plan usage')] },
      ])
      expect(mock.summarize(await run(mock, { budget: { whenUnknown: 'run' } }))).toEqual({
        results: ['success'],
        requests: 3,
      })
    })

    it('fail-closed: a first response that is interrupted before its usage is not taken for one without', async () => {
      const mock = await startPlanMock(10, { 'Go.': [{ holdUntil: '+1h' }], 'Again.': [{}] })
      const report = await run(mock, { prompts: ['Go.', 'Again.'], interruptsFirst: true })
      expect(mock.summarize(report)).toEqual({ results: ['error_during_execution', 'success'], requests: 2 })
      expect(report.plans[0].reason).not.toBe('no-limit-headers')
    })

    it('fail-closed: AGENT_SDK_RATE_LIMITS=off hides the shapes and leaves the budget on', async () => {
      const mock = await startPlanMock(89, { 'Go.': [callBash('true', { repeat: 3 })] })
      const report = await run(mock, {}, { AGENT_SDK_RATE_LIMITS: 'off' })
      expect(mock.summarize(report)).toEqual({ results: [STOPPED], requests: 1 })
      expect(report.types.filter((type) => /snapshot|headers/.test(type))).toEqual([])
    })
  },
)

describe(`fail-closed on ${SCRIPT_CLI}`, () => {
  const old = useProject(SCRIPT_CLI, 'stock')
  const { startRun } = createRunner(old)
  const { run } = createRunner(useProject(LATEST, 'stock'))

  it('stops a run in which a newer SDK starts that CLI', async () => {
    const mock = await startPlanMock(0, { 'Go.': [callBash('true', { repeat: 5 }), {}] })
    const { results } = await run(mock, { pathToClaudeCodeExecutable: getBundledCli(old) })
    expect(results).toMatchObject([{ subtype: STOPPED, errors: [expect.stringContaining('lacks the hooks')] }])
    expect(mock.countRequests()).toBeLessThan(2)
  })

  it('throws, and names the release needed', async () => {
    const mock = await startPlanMock(0, { 'Go.': [{}] })
    await startRun(mock, {}).waitForLog('0.2.118 or later')
    expect(mock.exchanges).toEqual([])
  })
})
