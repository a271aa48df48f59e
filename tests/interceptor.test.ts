// The interceptor by import, on the real CLI.
import { mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { callBash, createRunner, listSubtypes, NO_PLUGINS, STOPPED, startPlanMock } from './budget-harness.js'
import { createResponse, LATEST, selectMatrix, useProject } from './harness.js'

describe.each(selectMatrix([LATEST], ['0.3.321']))('the interceptor on %s', (version) => {
  const { run } = createRunner(useProject(version, 'stock'))
  const account = { windows: { five_hour: { percent: 5 }, seven_day_sonnet: { percent: 40 } }, overage: true }
  const listKinds = ({ current }) => current.rateLimits.map(({ kind }) => kind)

  it('interceptor-no-trace: brings every window, with the messages and tool environment of the stock SDK', async () => {
    const mock = await startPlanMock(0, { 'Go.': [callBash('printenv | cut -d= -f1 | sort'), {}] }, { account })
    const [plain, intercepted] = [
      await run(mock, { budget: undefined }),
      await run(mock, { budget: undefined, name: 'work' }),
    ]
    expect({ plain: listKinds(plain), intercepted: listKinds(intercepted) }).toEqual({
      plain: ['five_hour'],
      intercepted: ['five_hour', 'seven_day_sonnet'],
    })
    const toStockView = ({ types, plugins, toolResults }) => ({
      types: types.filter((type) => type !== 'rate_limits_snapshot').sort(),
      plugins,
      toolResults,
    })
    expect(toStockView(intercepted)).toEqual(toStockView(plain))
    expect(intercepted.types.filter((type) => type === 'rate_limits_snapshot')).toHaveLength(2)
    expect(readdirSync(mock.home).filter((name) => name.startsWith('agent-sdk-rate-limits'))).toEqual([])
  })

  it.each([
    ['output-limit recovery', [{ stopReason: 'max_tokens' }, { repeat: 3 }]],
    [
      'a retry in a subagent',
      [
        { subagents: [{ name: 'a' }] },
        { agent: 'a', ...createResponse(0.95, { status: 529, headers: { 'retry-after': '0' } }) },
        { agent: 'a' },
        {},
      ],
    ],
  ])('gate: holds a request that no hook precedes: %s', async (name, responses) => {
    const isSubagent = name.includes('subagent')
    const mock = await startPlanMock(isSubagent ? 5 : 89, { 'Go.': responses }, { routeByPrompt: false, retries: 2 })
    const report = await run(mock, {})
    expect({ ...mock.summarize(report), thrown: report.thrown }).toEqual({
      results: [STOPPED],
      requests: isSubagent ? 2 : 1,
    })
    expect(report.tasks).not.toContain('completed')
  })

  it('other-login: a response from another organization starts the account afresh', async () => {
    const respondAs = (organization, response) => ({
      ...response,
      headers: { 'anthropic-organization-id': organization },
    })
    const weekly = { unified: { ...createResponse(0.5).unified, '7d-utilization': '0.8', '7d-reset': '+3d' } }
    const responses = [respondAs('one', callBash('true', weekly)), respondAs('two', createResponse(0.04))]
    const mock = await startPlanMock(0, { 'Go.': responses }, { account: undefined })
    const report = await run(mock, { name: 'work' })
    expect(report.current.rateLimits).toMatchObject([{ kind: 'five_hour', percentUsed: 4 }])
    expect(report.stderr).toContain("another login's")
  })

  it('attribution: a request that both adapters see counts once', async () => {
    const windows = { five_hour: { percent: 10, perMillionTokens: 20 } }
    const tokens = { input: 100_000, output: 0 }
    const mock = await startPlanMock(
      0,
      { 'Go.': [callBash('true', { tokens, repeat: 5 }), { tokens }] },
      { account: { windows, chargeAt: 'end', wholePoints: true } },
    )
    for (const options of [{}, NO_PLUGINS]) {
      expect((await run(mock, { name: 'work', ...options })).current.runUsage.five_hour).toBeCloseTo(12, 0)
    }
  })

  it('uses no proxy where the path is too long for a socket', async () => {
    const mock = await startPlanMock(
      0,
      { 'Go.': [{}] },
      { account, login: 'subscription', usageEndpoint: [{ status: 500 }] },
    )
    const TMPDIR = join(mock.home, 'x'.repeat(100))
    mkdirSync(TMPDIR)
    const env = { TMPDIR, NO_PROXY: '', HTTP_PROXY: mock.url }
    // The oldest CLI cannot write to a child, so there the SDK hooks alone enforce the budget.
    expect(listKinds(await run(mock, {}, env)).includes('seven_day_sonnet')).toBe(version === LATEST)
    expect(mock.exchanges.filter(({ request }) => /^POST \/\w*$|127\.0\.0\.1/.test(request))).toEqual([])
  })

  it.each([
    ['a Team login', { login: 'team' }, {}],
    ['disableSideloadFlags', {}, { managedSettings: { disableSideloadFlags: true } }],
  ])('policy: under %s the query starts, and the SDK hooks enforce the budget', async (_name, fixture, options) => {
    const windows = { five_hour: { percent: 80, perResponse: 5 }, seven_day_sonnet: {} }
    const mock = await startPlanMock(
      0,
      { 'Go.': [callBash('true', { repeat: 9 })] },
      { ...fixture, account: { windows, overage: true }, usageEndpoint: fixture.login && [{ status: 500 }] },
    )
    const report = await run(mock, options)
    expect({ results: listSubtypes(report), requests: mock.countRequests(), kinds: listKinds(report) }).toEqual({
      results: [STOPPED],
      requests: 2,
      kinds: ['five_hour'],
    })
  })
})
