// Shows that the suite can fail: changes the SDK under test in one way at a time, and expects a named rule to notice.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import pLimit from 'p-limit'
import { createInterruptSignal } from '../cli/interrupt-signal.js'
import { copyPlugin } from '../conformance/driver/mod-probe.js'
import type { SdkUnderTest } from '../conformance/driver/sdk.js'
import { loadFixture } from '../conformance/fixture/load.js'
import { formatLocation } from '../conformance/report/content.js'
import { getOutcome } from '../conformance/rule-results.js'
import type { Rule } from '../conformance/rules.js'
import { runSuite } from '../conformance/suite.js'
import { MOD_PATH } from '../src/base/package-root.js'
import { ADDED_DIRECTORY } from '../src/base/sdk-package.js'
import { CATALOG } from '../src/patching/catalog.js'
import { getEntryFile } from '../src/patching/manifest.js'
import { createPatchedSandbox, type Sandbox } from '../src/patching/releases.js'
import { getStockRelease } from './lib/development-sdk.js'

type Change = (sdk: Sandbox) => SdkUnderTest
/** `closed` is for an improvement, which the suite must report too. */
type Mutation = { name: string; change: Change; fixture: string; rule: Rule; usesPreload?: true; outcome?: 'closed' }

const PRELOAD_RELEASE = '0.3.241'

function editFile(from: string, to: string, file = 'runtime.mjs'): Change {
  return (sdk) => {
    const path = join(sdk.directory, ADDED_DIRECTORY, file)
    const source = readFileSync(path, 'utf8')
    if (source.split(from).length !== 2) throw new Error(`"${from}" is not found exactly once in ${file}.`)
    writeFileSync(path, source.replace(from, to))
    return { ...sdk, route: 'patched' }
  }
}

/** Simulates a future stock release that does all that the patch does, with these options set. */
function simulateUpstream(options: string): Change {
  return ({ project, directory, version }) => {
    const patched = JSON.stringify(pathToFileURL(join(directory, getEntryFile('sdk', 'mjs'))))
    const source = `import * as sdk from ${patched}
      export const query = ({ prompt, options }) => sdk.query({ prompt, options: { ...options, ${options} } })`
    mkdirSync(join(project, 'upstream'))
    writeFileSync(join(project, 'upstream/sdk.mjs'), source)
    return { directory: join(project, 'upstream'), version, route: 'stock' }
  }
}

const editEmit = (change: string): Change =>
  editFile('if (!isHidden) this.#link.emit', `${change}; if (!isHidden) this.#link.emit`)

// biome-ignore format: one mutation to a line
const MUTATIONS: Mutation[] = [
  { name: 'seconds sent as milliseconds', change: editFile('resets_at: resetsAt }\n', 'resets_at: resetsAt * 1e3 }\n'), fixture: 'low-usage', rule: 'units' },
  { name: 'clamping at 100%', change: editFile('{ kind, utilization, resetsAt } : undefined', '{ kind, utilization: Math.min(utilization, 1), resetsAt } : undefined'), fixture: 'threshold-climb', rule: 'no-clamp' },
  { name: 'float noise', change: editFile('Math.round(value * 1e8) / 1e8', 'value'), fixture: 'low-usage', rule: 'no-noise' },
  { name: 'no expiry', change: editFile('before.validUntilSeconds * 1000 <= this.#clock.now()', 'false'), fixture: 'reset-two-windows', rule: 'expiry' },
  { name: 'no timer', change: editFile('setTimeout(callback,', 'setTimeout(() => {},'), fixture: 'reset-two-windows', rule: 'reset' },
  { name: 'a doubled snapshot', change: editFile('this.#pending.recordEvent()', '{ this.#pending.recordEvent(); this.#host.sendSnapshot() }'), fixture: 'one-shot', rule: 'b-per-response' },
  { name: 'a snapshot before init', change: editFile('if (sessionId === undefined) return', ''), fixture: 'pull', rule: 'b-order' },
  { name: 'an omitted window forgotten', change: editFile('keepLatest([...known, ', 'keepLatest(['), fixture: 'low-usage', rule: 'missing-is-unknown' },
  { name: 'no allowance for jitter', change: editFile('JITTER_SECONDS = 60', 'JITTER_SECONDS = 0'), fixture: 'pull', rule: 'jitter' },
  { name: 'a late reset taken as past', change: editFile('LATE_RESET_SECONDS = 60', 'LATE_RESET_SECONDS = 0'), fixture: 'late-reset', rule: 'late-reset' },
  { name: 'an idle window kept', change: editFile('of refresh?.idleWindows ?? []', 'of []'), fixture: 'early-reset', rule: 'early-reset' },
  { name: 'two names for two windows', change: editFile('kind === ALIAS.from', 'false'), fixture: 'alias', rule: 'alias' },
  { name: 'an event per response', change: editFile("if (!this.#isInTurn) this.#publish(this.getState(), 'background')", "this.#publish(this.getState(), 'background')"), fixture: 'parallel-subagents', rule: 'coalesced' },
  { name: 'an alert per reading', change: editFile('return last === undefined ||', 'return true ||'), fixture: 'threshold-climb', rule: 'threshold' },
  { name: 'no hysteresis', change: editFile('HYSTERESIS_POINTS = 1', 'HYSTERESIS_POINTS = 0'), fixture: 'step-back', rule: 'hysteresis' },
  { name: 'overage read as a block', change: editFile('info.isUsingOverage === true || info.overageInUse === true', 'false'), fixture: 'paid-overage', rule: 'plan' },
  { name: 'a spent allowance read as open', change: editFile('extra.is_enabled && !isSpent', 'extra.is_enabled'), fixture: 'overage-spent-pull', rule: 'overage' },
  { name: 'a model block ended by any response', change: editFile('return !isAccountWide(cause.kind) || ', 'return '), fixture: 'model-rejection', rule: 'blocks' },
  { name: 'a failed refresh read as fresh', change: editFile('keys.every((key) => ECHOED_KEYS.includes(key))', 'false'), fixture: 'pull', rule: 'pull' },
  { name: 'a refresh overwrites a newer reading', change: editFile('this.#record(report, timing, sequence)\n', 'this.#record(report, timing, ++this.#sequence)\n'), fixture: 'pull-slow', rule: 'latest-wins' },
  { name: 'a refresh by default', change: editFile('modelWindows === true', 'modelWindows !== false'), fixture: 'default-traffic', rule: 'transparent' },
  { name: 'a text changed', change: editEmit("if (message.type === 'assistant') message.message.content[0].text += '!'"), fixture: 'default-traffic', rule: 'transparent' },
  { name: 'a cost changed', change: editEmit("if (message.type === 'result') message.total_cost_usd *= 2"), fixture: 'default-traffic', rule: 'transparent' },
  { name: 'a token count changed', change: editEmit("if (message.type === 'result') message.usage.output_tokens++"), fixture: 'default-traffic', rule: 'transparent' },
  { name: 'a message late', change: editEmit("if (message.type === 'user') return void (this.late = message); if (message.type === 'result') this.#link.emit(this.late)"), fixture: 'default-traffic', rule: 'transparent' },
  { name: 'callbacks before their messages', change: editFile('launch(orderCallbacks(parameters),', 'launch(parameters,'), fixture: 'callback-order', rule: 'transparent' },
  { name: "a stock event's field dropped", change: editFile('info.buckets ??= buckets', 'info.buckets ??= buckets; delete info.isUsingOverage'), fixture: 'low-usage', rule: 'a-superset' },
  { name: 'an empty header read as 0', change: editFile('DECIMAL.test(text)', 'true'), fixture: 'bad-values', rule: 'bad-value', usesPreload: true },
  { name: 'no added event', change: editFile('this.#pendingInfo = info', ';'), fixture: 'low-usage', rule: 'a-live', usesPreload: true },
  { name: "the preload's flag left for tools", change: editFile('  removeOwnFlag()\n', '', 'preload.cjs'), fixture: 'one-shot', rule: 'no-trace', usesPreload: true },
  { name: 'stock fails a check that it passed', change: simulateUpstream("env: { ...options.env, AGENT_SDK_RATE_LIMITS: '' }"), fixture: 'switch-off', rule: 'switches' },
  { name: 'stock sends buckets', change: simulateUpstream(''), fixture: 'one-shot', rule: 'a-buckets', outcome: 'closed' },
  { name: 'stock raises usage.changed', change: (sdk) => simulateUpstream(`plugins: [${JSON.stringify(copyPlugin(MOD_PATH, sdk.project))}, ...options.plugins]`)(sdk), fixture: 'mod-subagents', rule: 'mod', outcome: 'closed' },
  { name: 'a new release reports a retried 429', change: (sdk) => ({ ...sdk, version: CATALOG.newestVerified, route: 'patched' }), fixture: 'retried-429', rule: '429', usesPreload: true, outcome: 'closed' },
]

const signal = createInterruptSignal()

/** The check that catches the mutation. Its fixture must pass without it. */
async function findCatchingCheck({
  name,
  change,
  fixture,
  rule,
  usesPreload,
  outcome,
}: Mutation): Promise<string | undefined> {
  const sandbox = await createPatchedSandbox(
    await getStockRelease(usesPreload ? PRELOAD_RELEASE : CATALOG.newestVerified),
  )
  const run = (sdk: SdkUnderTest) => runSuite(sdk, { fixtures: [loadFixture(fixture)], signal })
  try {
    if (!(await run({ ...sandbox, route: 'patched' })).ok) throw new Error(`${fixture} fails even before "${name}".`)
    const { checks, ok } = await run(change(sandbox))
    // A runtime that does not load fails every check, which would prove nothing.
    if (checks.some((check) => check.rule === 'replay' && check.status === 'fail'))
      throw new Error(`"${name}" broke the replay.`)
    const catcher = checks.find((check) => check.rule === rule && getOutcome(check) === (outcome ?? 'fail'))
    return catcher && !ok ? `${rule} (${formatLocation(catcher)})` : undefined
  } finally {
    sandbox.remove()
  }
}

async function reportMutation(mutation: Mutation): Promise<string | undefined> {
  const catcher = await findCatchingCheck(mutation)
  console.log(`${mutation.name.padEnd(38)}${catcher ? `caught by ${catcher}` : `NOT CAUGHT by ${mutation.rule}`}`)
  return catcher
}

const limit = pLimit(2)
const catchers = await Promise.all(MUTATIONS.map((mutation) => limit(reportMutation, mutation)))
const survivors = catchers.filter((catcher) => catcher === undefined).length
console.log(`${MUTATIONS.length - survivors} passed, ${survivors} failed`)
process.exitCode = survivors > 0 ? 1 : 0
