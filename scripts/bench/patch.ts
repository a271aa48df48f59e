// What a patch costs in a live session, and to apply.
import { createRequire } from 'node:module'
import { exportPatch } from '../../src/patching/export.js'
import { revertCopies } from '../../src/patching/operations.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { COMMAND, createLatencyRow, createRatioRow, measureMs, type Row, runNode, runSubject } from './measure.js'
import { computeMedian, formatMedian, runInterleaved } from './statistics.js'

export async function measureResponse(sdk: Sandbox): Promise<Row[]> {
  const added: Record<'patched' | 'proxied', number[]> = { patched: [], proxied: [] }
  // One sample per set of processes: each process has a bias of its own, which more turns would not average out.
  for (let round = 0; round < 10; round++) {
    const turns = await runSubject<Record<'stock' | 'patched' | 'proxied', number>[]>('per-response', sdk)
    for (const arm of ['patched', 'proxied'] as const)
      added[arm].push(computeMedian(turns.map((turn) => turn[arm] - turn.stock)))
  }
  const ratio = computeMedian(added.patched) / computeMedian(added.proxied)
  const beside = `loopback proxy, ${formatMedian(added.proxied, 2, ' ms')}`
  const result = `${ratio.toFixed(2)}x: ${formatMedian(added.patched, 2, ' ms')}`
  return [{ work: 'time added per API response', beside, result, target: '0.5x', isMet: ratio <= 0.5 }]
}

export async function measureLatency(sdk: Sandbox): Promise<Row[]> {
  const delays = await runSubject<Record<string, number[]>>('latency', sdk)
  return Object.entries(delays).map(([cause, samples]) => createLatencyRow(`from a ${cause} to the listener`, samples))
}

export async function measureHeap(sdk: Sandbox): Promise<Row[]> {
  const { afterMessages, afterQueries } = await runSubject<Record<string, [number, number]>>('heap', sdk)
  const createRow = (work: string, earlier: string, [before, after] = [0, Number.NaN]): Row => ({
    work: `heap after ${work}`,
    beside: `after ${earlier}, ${before.toFixed(2)} MB`,
    result: `${after.toFixed(2)} MB`,
    target: 'flat (1 MB)',
    isMet: after - before <= 1,
  })
  return [
    createRow('1,000,000 messages', '100,000', afterMessages),
    createRow('10,000 closed queries', '1,000', afterQueries),
  ]
}

export async function measureApply(sdk: Sandbox): Promise<Row[]> {
  const { project } = sdk
  const runPatchPackage = () => runNode([createRequire(import.meta.url).resolve('patch-package/index.js')], project)
  const runApply = () => runNode([COMMAND, 'apply'], project)
  // The same patch, applied by patch-package, which keeps a record of its own.
  await revertCopies([sdk])
  exportPatch({ root: project, member: project, members: [] }, 'patch-package', [])
  await runPatchPackage()
  if (!(await runApply()).includes('already patched')) throw new Error('patch-package did not apply the patch.')
  const runs = await runInterleaved(40, {
    subject: () => measureMs(runApply),
    baseline: () => measureMs(runPatchPackage),
  })
  const pairs = runs.map(({ subject, baseline }): [number, number] => [subject, baseline])
  return [createRatioRow('`apply`, already patched', 'patch-package CLI', pairs, 0.5)]
}
