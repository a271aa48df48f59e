// Shows that the budget's unit tests can fail: changes a copy of the source in one way at a time, and expects a failure.
import { spawnSync } from 'node:child_process'
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { PACKAGE_ROOT } from '../src/base/package-root.js'

type Mutation = [name: string, file: string, original: string, replacement: string, tests: string]

// biome-ignore format: one mutation per line
const MUTATIONS: Mutation[] = [
  ['reservations ignored', 'budget/decision.ts', 'reservations: listPredictedCosts(others) }', 'reservations: [] }', 'controller/admission'],
  ['no probe', 'budget/decision.ts', 'return need ? decideProbe(others, need.reason) :', 'return false ? decideProbe(others, need.reason) :', 'controller/admission'],
  ['a dead holder costs nothing', 'account/lease.ts', 'lease.predicted && isInFlight(lease))\n', 'false)\n', 'controller/admission'],
  ['an uncertain request refused', 'limits/percent-limits.ts', "? 'uncertain' : 'no'", "? 'no' : 'no'", 'controller/estimate'],
  ['a probe that can be paid', 'limits/percent-limits.ts', '&& !mayBeFull', '', 'controller/estimate'],
  ['a stale refresh believed', 'usage/stale-refresh.ts', 'resetsAtMs.length === 0', 'true', 'controller/estimate'],
  ['a saved budget read once', 'account/saved-budget.ts', 'this.#loaded.revision === record.budgetRevision', 'true', 'controller/estimate'],
  ['close() disconnects its runs', 'account/shared-account.ts', 'this.#clientCount > 0 ?', 'false ?', 'controller/estimate'],
  ['a gateway forgotten', 'budget/response-coverage.ts', 'this.#setGateway(request, true)', '', 'controller/estimate'],
  ['a foreign model charged', 'budget/admission-controller.ts', '&& this.isPlanRequest(request)', '', 'controller/estimate'],
  ['every prompt cached', 'estimate/predictor.ts', 'other.conversation === conversation', 'true', 'controller/estimate'],
  ['no change of rate', 'estimate/filter.ts', 'share * changeProbability', '0 * share', 'estimate/estimate'],
  ['no lag', 'estimate/model.ts', '[0, 4000, 8000, 16_000, 32_000, 64_000]', '[0]', 'estimate/estimate'],
  ['a report counted twice', 'adapters/interceptor/open-requests.ts', 'this.#requests.delete(entry[0])', '', 'controller/settlement'],
  ['a correction added whole', 'budget/cost-recorder.ts', 'recorded ? addCost(cost, recorded, -1) : cost', 'cost', 'controller/settlement'],
  ['an unreported request left open', 'adapters/interceptor/open-requests.ts', 'admission.settle()', 'void admission', 'controller/settlement'],
  ['no room held for a wrap-up', 'budget/wrap-up.ts', "this.#reserve('finish', FINISH_REQUEST_COUNT)", '', 'controller/wrap-up'],
  ['a dead run stays live', 'account/run-log.ts', 'expiresAtMs > nowMs', 'true', 'controller/runs'],
]

const directory = mkdtempSync(join(tmpdir(), 'rate-limits-mutations-'))
const passesTests = (...filters: string[]): boolean =>
  spawnSync(
    process.execPath,
    ['node_modules/vitest/vitest.mjs', 'run', '--project', 'unit', '--bail', '1', ...filters],
    { cwd: directory, stdio: 'ignore' },
  ).status === 0

function isCaught([name, file, original, replacement, tests]: Mutation): boolean {
  const path = join(directory, 'src', file)
  const source = readFileSync(path, 'utf8')
  if (!source.includes(original)) throw new Error(`"${name}" no longer applies to ${file}.`)
  writeFileSync(path, source.replace(original, replacement))
  const hasFailed = !passesTests(tests)
  writeFileSync(path, source)
  console.log(`${name.padEnd(38)}${hasFailed ? 'caught' : 'NOT CAUGHT'} by ${tests}`)
  return hasFailed
}

try {
  for (const path of ['src', 'conformance', 'scripts', 'tests', 'package.json', 'vitest.config.ts'])
    cpSync(join(PACKAGE_ROOT, path), join(directory, path), { recursive: true })
  symlinkSync(join(PACKAGE_ROOT, 'node_modules'), join(directory, 'node_modules'))
  if (!passesTests('tests/controller', 'src/estimate')) throw new Error('The tests fail even before a mutation.')
  const caughtCount = MUTATIONS.filter(isCaught).length
  console.log(`${caughtCount} passed, ${MUTATIONS.length - caughtCount} failed`)
  process.exitCode = caughtCount < MUTATIONS.length ? 1 : 0
} finally {
  rmSync(directory, { recursive: true, force: true })
}
