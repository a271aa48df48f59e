// `npm run bench [-- name…]`. Each whole group also rewrites its table in docs/performance.md.
import { readdirSync } from 'node:fs'
import { availableParallelism, cpus } from 'node:os'
import { basename, join } from 'node:path'
import { build } from 'esbuild'
import { markdownTable } from 'markdown-table'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import { CATALOG } from '../../src/patching/catalog.js'
import { createPatchedSandbox, createSandbox, type Sandbox } from '../../src/patching/releases.js'
import { createBundleOptions } from '../lib/bundle-options.js'
import { getStockRelease } from '../lib/development-sdk.js'
import { writeDocsSection } from '../lib/docs-section.js'
import {
  measureAccountHeap,
  measureAdmission,
  measureCommands,
  measureHeaders,
  measureLabels,
  measureSharing,
} from './account.js'
import type { Row } from './measure.js'
import { measureApply, measureHeap, measureLatency, measureResponse } from './patch.js'
import { measureRealCeiling } from './real-ceiling.js'
import { measureHostHeap, measureStoredRuns } from './runs.js'
import { measureBudgetChange, measureLargeSession, measureLongSession, measureShortSession } from './sessions.js'
import {
  measureImportedQuery,
  measureLargeRequests,
  measureLongResponse,
  measurePartials,
  measurePatchedQuery,
  measurePlugin,
} from './whole-query.js'

type Measurement = { measure(sdk: Sandbox): Promise<Row[]>; versions?: string[] }

/** A release with the preload, and one without. */
const BOTH_SOURCES = ['0.3.241', CATALOG.newestVerified]

/** Each group is one table. The library is measured on the stock SDK. */
const GROUPS: Record<string, Record<string, Measurement>> = {
  patch: {
    query: { measure: measurePatchedQuery, versions: BOTH_SOURCES },
    partials: { measure: measurePartials, versions: BOTH_SOURCES },
    response: { measure: measureResponse, versions: BOTH_SOURCES },
    latency: { measure: measureLatency, versions: BOTH_SOURCES },
    heap: { measure: measureHeap },
    apply: { measure: measureApply },
    plugin: { measure: measurePlugin },
  },
  library: {
    import: { measure: measureImportedQuery },
    deltas: { measure: measureLongResponse },
    requests: { measure: measureLargeRequests },
  },
  sessions: {
    'session-start': { measure: measureShortSession },
    'session-deltas': { measure: measureLongSession },
    'session-requests': { measure: measureLargeSession },
    'budget-change': { measure: measureBudgetChange },
    'host-heap': { measure: measureHostHeap },
  },
  account: {
    headers: { measure: measureHeaders },
    sharing: { measure: measureSharing },
    admission: { measure: measureAdmission },
    commands: { measure: measureCommands },
    runs: { measure: measureStoredRuns },
    labels: { measure: measureLabels },
    'account-heap': { measure: measureAccountHeap },
  },
  real: { ceiling: { measure: measureRealCeiling } },
}

const names = Object.entries(GROUPS).flatMap(([group, measurements]) => [group, ...Object.keys(measurements)])
const requested = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(GROUPS)
if (!requested.every((name) => names.includes(name))) throw new Error(`The measurements are: ${names.join(', ')}.`)

const subjects = readdirSync(join(PACKAGE_ROOT, 'scripts/bench/subjects')).map((file) => [
  basename(file, '.ts'),
  `scripts/bench/subjects/${file}`,
])
await build({
  ...createBundleOptions(Object.fromEntries(subjects), join(PACKAGE_ROOT, 'dist/bench')),
  packages: 'external',
})

const host = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${process.platform}, Node ${process.versions.node}`
for (const [group, measurements] of Object.entries(GROUPS)) {
  const table = [['work', 'SDK', 'beside', 'result']]
  for (const [name, { measure, versions = [CATALOG.newestVerified] }] of Object.entries(measurements)) {
    for (const version of requested.includes(group) || requested.includes(name) ? versions : []) {
      const sdk = await (group === 'patch' ? createPatchedSandbox : createSandbox)(await getStockRelease(version))
      for (const { work, beside, result, target = '', isMet } of await measure(sdk).finally(sdk.remove)) {
        table.push([work, version, beside, result])
        console.log(
          [work, version, beside, result, target && `target ${target}: ${isMet ? 'met' : 'MISSED'}`].join(' | '),
        )
      }
    }
  }
  if (requested.includes(group)) writeDocsSection('performance.md', `On ${host}.\n\n${markdownTable(table)}`, group)
}
