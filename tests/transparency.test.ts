import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import {
  createFixture,
  createResponse,
  LATEST,
  listProcessesWithHome,
  NATIVE_WITH_PRELOAD,
  runForReport,
  SCRIPT_CLI,
  selectMatrix,
  startTestMock,
  useProject,
} from './harness.js'

const WHOLE = ['for await', 'overlapping next()', 'members']
const ENDED_AFTER_RESPONSE = ['close() at init', "the iterator's return() first"]
const CUT_SHORT = selectMatrix(
  ['break', 'throw()', 'close()', 'abort', 'interrupt()', 'CLI killed', ...ENDED_AFTER_RESPONSE],
  ['throw in the loop', 'return()', 'close() at once', 'dispose'],
)

describe.each(selectMatrix([LATEST], [SCRIPT_CLI]))('%s', (version) => {
  const stock = useProject(version, 'stock')
  const patched = useProject(version)

  it.each([...WHOLE, ...CUT_SHORT])('behaves as the stock SDK, and leaves nothing: %s', async (scenario) => {
    const [expected, actual] = await Promise.all(
      [stock, patched].map(async ({ project }) => {
        const mock = await startTestMock(
          createFixture([
            createResponse(
              0.07,
              WHOLE.includes(scenario) || ENDED_AFTER_RESPONSE.includes(scenario) ? {} : { holdUntil: '+1h' },
            ),
          ]),
        )
        const report = await runForReport(mock, join(project, 'lifecycle.mjs'), [scenario])
        await expect.poll(() => listProcessesWithHome(mock.home), { timeout: 15_000 }).toEqual([])
        return report
      }),
    )
    expect(actual.trace).toEqual(expected.trace)
    expect(expected.usage).toBeUndefined()
    expect(['closed', 'unsupported']).toContain(actual.usage.refresh)
    // A response that is cut short may go unreported, but never misreported.
    expect(WHOLE.includes(scenario) ? [[7]] : [[7], []]).toContainEqual(actual.usage.windows)
  })

  it('stays current behind a consumer that stalls past a reset, and then delivers everything in order', async () => {
    const mock = await startTestMock(createFixture([createResponse(0.42, {}, '+3s')]))
    const { changes, windows, messages } = await runForReport(mock, join(patched.project, 'stalled.mjs'))
    expect(changes).toEqual([['turn', 42], ['reset']])
    expect(windows).toEqual([])
    expect(messages.filter((message) => message !== 'assistant')).toEqual([42, 'result', 'none'])
    expect(messages).toContain('assistant')
  })
})

describe.each(selectMatrix([LATEST], [NATIVE_WITH_PRELOAD]))('%s', (version) => {
  const patched = useProject(version)

  it('keeps concurrent logins apart, and leaves no timer, listener or process', async () => {
    const percents = Array.from({ length: process.env.FULL_MATRIX ? 51 : 7 }, (_, index) => index + 1)
    const mocks = await Promise.all(
      percents.map((percent) => startTestMock(createFixture([createResponse(percent / 100)]))),
    )
    const file = join(mocks[0].home, 'environments.json')
    const envs = mocks.map(({ env }, index) => ({ ...env, CLAUDE_CODE_OAUTH_TOKEN: `dummy-${index}` }))
    writeFileSync(file, JSON.stringify(envs))
    expect(await runForReport(mocks[0], join(patched.project, 'many-accounts.mjs'), [file])).toEqual({
      percents: percents.slice(1).map((percent) => [percent]),
      hadTimers: true,
      timersLeft: 0,
      addedListeners: 0,
    })
    await expect.poll(() => mocks.flatMap(({ home }) => listProcessesWithHome(home)), { timeout: 15_000 }).toEqual([])
  })
})

describe.each([
  [SCRIPT_CLI, ['finds cli.js beside the entry', 'fakes timers in mid-query']],
  [NATIVE_WITH_PRELOAD, ['inherits its model', 'resumes from a store in startup()']],
])('a host on %s', (version, usagePatterns) => {
  const stock = useProject(version, 'stock')
  const patched = useProject(version)

  it.each(usagePatterns)('that %s gets what it does on the stock SDK, and the usage', async (usagePattern) => {
    const [expected, actual] = await Promise.all(
      [stock, patched].map(async ({ project }) =>
        runForReport(
          await startTestMock(createFixture([createResponse(0.07, { repeat: 2 })])),
          join(project, 'unusual-hosts.mjs'),
          [usagePattern],
        ),
      ),
    )
    expect(actual).toEqual({ ...expected, result: 'success', percent: 7 })
  })
})
