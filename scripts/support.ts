// Checks every supported release and writes the table in docs/support.md. It takes too long for CI.
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { markdownTable } from 'markdown-table'
import { x } from 'tinyexec'
import { runRelease } from '../cli/commands/conform-release.js'
import { createInterruptSignal } from '../cli/interrupt-signal.js'
import { CAPABILITIES, isInRange } from '../conformance/capabilities.js'
import { listProblems } from '../conformance/report/content.js'
import type { SuiteRun } from '../conformance/suite.js'
import { getErrorMessage } from '../src/base/errors.js'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { SDK_NAME } from '../src/base/sdk-package.js'
import { CATALOG, findRange } from '../src/patching/catalog.js'
import { patchCopies, requireRange, revertCopies } from '../src/patching/operations.js'
import { resolveReleases, runNpm } from '../src/patching/releases.js'
import { digestDirectory } from './lib/directory-digest.js'
import { writeDocsSection } from './lib/docs-section.js'
import { isMessageTypeAny, listConsumerTypeErrors } from './lib/typecheck.js'

const EVERY_NTH = 50
const FIRST_NATIVE_CLI = '>=0.2.113'
const EXPECTED_ERROR_MISSING = 'TS2578'
const signal = createInterruptSignal()

/** Applies (which imports each entry point), type-checks and reverts, without the native binary. */
async function runStaticChecks(version: string): Promise<{ failure?: string; isUntyped?: boolean }> {
  const root = mkdtempSync(join(tmpdir(), 'rate-limits-support-'))
  const project = join(root, 'project')
  const copy = { directory: join(project, 'node_modules', SDK_NAME), version, isShared: false }
  try {
    symlinkSync(join(PACKAGE_ROOT, 'node_modules'), join(root, 'node_modules'), 'junction')
    mkdirSync(copy.directory, { recursive: true })
    const packed = await runNpm(
      ['pack', `${SDK_NAME}@${version}`, '--silent', '--prefer-offline', '--pack-destination', root],
      signal,
    )
    await x('tar', ['-xzf', join(root, packed.trim()), '-C', copy.directory, '--strip-components=1'], {
      throwOnError: true,
    })
    const published = digestDirectory(copy.directory)
    await patchCopies([copy])
    const errors = listConsumerTypeErrors(project, requireRange(copy))
    await revertCopies([copy])
    if (!isDeepStrictEqual(digestDirectory(copy.directory), published)) return { failure: 'revert left a change' }
    const isUntyped = errors.length > 0 && isMessageTypeAny(project)
    return { isUntyped, failure: errors.find((error) => !(isUntyped && error.includes(EXPECTED_ERROR_MISSING))) }
  } catch (error) {
    signal.throwIfAborted()
    return { failure: getErrorMessage(error) }
  } finally {
    rmSync(root, { recursive: true, force: true })
  }
}

/** Both ends, both sides of each boundary, and an even spread between. */
function pickSuiteReleases(versions: string[]): string[] {
  const ranges = [FIRST_NATIVE_CLI, ...[...CATALOG.ranges, ...Object.values(CAPABILITIES)].map(({ range }) => range)]
  const hasOtherResult = (version: string, neighbour: string | undefined): boolean =>
    neighbour === undefined || ranges.some((range) => isInRange(version, range) !== isInRange(neighbour, range))
  return versions.filter(
    (version, index) =>
      index % EVERY_NTH === 0 ||
      hasOtherResult(version, versions[index - 1]) ||
      hasOtherResult(version, versions[index + 1]),
  )
}

function formatSuiteCell(run: SuiteRun | undefined): string {
  if (!run) return 'not run'
  const count = (status: string): number => run.checks.filter((check) => check.status === status).length
  return run.ok ? `${count('pass')} passed, ${count('unmet')} not checkable` : `FAILED ${count('fail')}`
}

const versions = await resolveReleases([`<=${CATALOG.newestVerified}`], signal)
const withSuite = pickSuiteReleases(versions)
const rows: { versions: string[]; cells: string[] }[] = []
for (const [index, version] of versions.entries()) {
  const { failure, isUntyped } = await runStaticChecks(version)
  const run = withSuite.includes(version) ? await runRelease(version, 'patched', { signal }) : undefined
  const passed = isUntyped ? 'passed, but no narrowing' : 'passed'
  const cells = [findRange(version)?.patch ?? '', failure ? 'FAILED' : passed, formatSuiteCell(run)]
  console.error(
    `[${index + 1}/${versions.length}] ${version}: ${failure ?? 'static checks passed'}; suite: ${cells[2]}`,
  )
  for (const { title, detail } of run ? listProblems(run) : []) console.error(`${title}\n${detail}`)
  if (failure || run?.ok === false) process.exitCode = 1
  const last = rows.at(-1)
  if (last && !run && isDeepStrictEqual(last.cells, cells)) last.versions.push(version)
  else rows.push({ versions: [version], cells })
}

const formatSpan = (list: string[]): string =>
  list.length > 1 ? `${list[0]} to ${list.at(-1)} (${list.length})` : `${list[0]}`
const table = markdownTable([
  ['releases', 'patch', 'apply, import, types, revert', 'whole suite (checks)'],
  ...rows.map((row) => [formatSpan(row.versions), ...row.cells]),
])
const host = `${process.platform} ${process.arch}, Node ${process.versions.node}`
writeDocsSection(
  'support.md',
  `${versions.length} releases, ${withSuite.length} of them with the whole suite, on ${host}.\n\n${table}`,
)
