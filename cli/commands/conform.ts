import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import type { Route } from '../../conformance/driver/sdk.js'
import { loadFixtures } from '../../conformance/fixture/load.js'
import { FORMATS } from '../../conformance/report/formats.js'
import { runSuite, type SuiteOptions, type SuiteRun } from '../../conformance/suite.js'
import { UsageError, UserError } from '../../src/base/errors.js'
import { selectCopies } from '../../src/patching/find-copies.js'
import { inspectCopy } from '../../src/patching/inspect.js'
import { requireRange } from '../../src/patching/operations.js'
import { findProject, usesPlugAndPlay } from '../../src/patching/project.js'
import { resolveReleases } from '../../src/patching/releases.js'
import { createInterruptSignal } from '../interrupt-signal.js'
import { runRelease } from './conform-release.js'

async function runInstalled(named: string[] | undefined, route: Route, options: SuiteOptions): Promise<SuiteRun[]> {
  const project = await findProject(process.cwd())
  if (usesPlugAndPlay(project)) {
    throw new UserError('The SDK cannot be tested inside Yarn\'s archive. Name its version, as in "conform 0.3.359".')
  }
  const runs: SuiteRun[] = []
  for (const copy of selectCopies(project, named)) {
    requireRange(copy)
    const state = inspectCopy(copy)
    console.error(`Testing ${copy.version} in ${copy.directory} (${route === 'patched' ? state : route})`)
    const run = await runSuite({ ...copy, route }, options)
    runs.push(route === 'patched' ? { ...run, sdk: 'as installed' } : run)
    if (route === 'patched' && state !== 'patched')
      console.error(`This SDK is ${state}. "agent-sdk-rate-limits apply" patches it.`)
  }
  return runs
}

async function runFetched(
  specifiers: string[],
  route: Route,
  keep: boolean,
  options: SuiteOptions,
): Promise<SuiteRun[]> {
  const versions = await resolveReleases(specifiers, options.signal)
  const runs: SuiteRun[] = []
  for (const [index, version] of versions.entries()) {
    const cache = keep ? undefined : mkdtempSync(join(tmpdir(), 'rate-limits-cache-'))
    const onProgress = (line: string): void => console.error(`[${index + 1}/${versions.length}] ${line}`)
    try {
      runs.push(await runRelease(version, route, { ...options, cache, onProgress }))
    } finally {
      if (cache) rmSync(cache, { recursive: true, force: true })
    }
  }
  return runs
}

export async function runConformCommand(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      stock: { type: 'boolean', default: false },
      import: { type: 'boolean', default: false },
      fixture: { type: 'string', multiple: true },
      sdk: { type: 'string', multiple: true },
      format: { type: 'string' },
      json: { type: 'boolean' },
      'no-cache': { type: 'boolean' },
    },
  })
  const format = values.format?.toLowerCase() ?? (values.json ? 'json' : 'table')
  const render = Object.hasOwn(FORMATS, format) ? FORMATS[format] : undefined
  if (!render) throw new UsageError(`--format takes one of: ${Object.keys(FORMATS).join(', ')}.`)
  if (values.sdk && positionals.length > 0) throw new UsageError('Give either --sdk or versions, not both.')
  if (values.stock && values.import) throw new UsageError('Give either --stock or --import, not both.')
  const route = values.stock ? 'stock' : values.import ? 'imported' : 'patched'
  const options = { fixtures: values.fixture && loadFixtures(values.fixture), signal: createInterruptSignal() }

  try {
    const runs = await (positionals.length > 0
      ? runFetched(positionals, route, !values['no-cache'], options)
      : runInstalled(values.sdk, route, options))
    console.log(render(runs))
    return runs.every((run) => run.ok) ? 0 : 1
  } catch (error) {
    if (options.signal.aborted) return options.signal.reason
    throw error
  }
}
