import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { fileStore } from '../src/account/stores/file.js'
import {
  countRefreshes,
  FIRST_WITH_BUDGET,
  LATEST,
  NATIVE_WITH_PRELOAD,
  startProcess,
  startTestMock,
} from './harness.js'

export const STOPPED = 'error_plan_budget'
export const CONTINUATION = 'The plan has room again. Continue where you stopped.'
/** Options under which no plugin loads, so that the SDK hooks alone enforce the budget. */
export const NO_PLUGINS = { settings: { disableAllHooks: true } }

export const WITH_INTERCEPTOR = { name: `${LATEST} with the interceptor`, version: LATEST }
export const WITH_HOOKS = { name: `${LATEST} with hooks alone`, version: LATEST, defaults: NO_PLUGINS }
export const OLDER_RELEASES = [FIRST_WITH_BUDGET, '0.3.220', NATIVE_WITH_PRELOAD, '0.3.312', '0.3.321'].map(
  (version) => ({ name: version, version }),
)

export const callBash = (command = 'true', rest = {}) => ({ tools: [{ name: 'Bash', input: { command } }], ...rest })
export const callRead = (rest = {}) => ({ tools: [{ name: 'Read', input: { file_path: 'notes.txt' } }], ...rest })
export const assignAgent = (name: string, responses: object[]) =>
  responses.map((response) => ({ agent: name, ...response }))

/** A stop for lack of usage also makes no request, and must not pass for a spent budget. */
export const listSubtypes = ({ results }) =>
  results.map(({ subtype, budget_stop }) => (budget_stop?.state === 'unknown' ? 'unenforceable' : subtype))

/** Starts a mocked plan that rises by a point per response. `script` has the responses to each prompt. */
export async function startPlanMock(percent: number, script: Record<string, object[]>, rest = {}) {
  const steps = Object.entries(script).map(([prompt, responses]) => ({ prompt, responses }))
  const account = { windows: { five_hour: { percent } }, overage: true }
  const mock = await startTestMock({ formatVersion: 1, routeByPrompt: true, account, steps, ...rest })
  const listRequests = () => mock.exchanges.filter(({ request }) => request === 'POST /v1/messages')
  return {
    ...mock,
    listRequests,
    readAccount: () => fileStore(mock.env.AGENT_SDK_RATE_LIMITS_HOME).read('work'),
    countRequests: () => listRequests().length,
    countPaid: () => listRequests().filter(({ isPaid }) => isPaid).length,
    countRefreshes: () => countRefreshes(mock),
    /** The subtypes of a run's results, and the requests that the mock has had. */
    summarize: (report) => ({ results: listSubtypes(report), requests: listRequests().length }),
  }
}

/** Fixture fields for a plan that rises in steps of 5 points, so that the estimate stops no request early. */
export const createCoarsePlan = (percent: number, window = {}) => ({
  account: { windows: { five_hour: { percent, perResponse: 5, ...window } }, overage: true },
})

/** Runs budgeted.mjs in `sdk`'s project. `defaults` are options for every run. */
export function createRunner(sdk: { project: string }, defaults: { settings?: object } = {}) {
  function startRun(mock, spec: { settings?: object }, env = {}) {
    const settings = (defaults.settings || spec.settings) && { ...defaults.settings, ...spec.settings }
    const args = [join(sdk.project, 'budgeted.mjs'), JSON.stringify({ budget: { maxPercent: 90 }, ...spec, settings })]
    const { child, output, ended } = startProcess(process.execPath, args, {
      cwd: mock.home,
      env: { ...mock.env, ...env },
    })
    onTestFinished(() => void child.kill('SIGKILL'))
    const waitForLog = (line: string) =>
      expect.poll(() => output.stderr, { timeout: 30_000, interval: 10 }).toContain(line)
    const report = ended.then(({ code, stdout, stderr }) => {
      expect(code, stderr).toBe(0)
      return { ...JSON.parse(stdout), stderr }
    })
    report.catch(() => {})
    return { waitForLog, report, child, output }
  }
  return { startRun, run: (...parameters: Parameters<typeof startRun>) => startRun(...parameters).report }
}
