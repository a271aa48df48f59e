// What the measurements share.
import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { createBareEnvironment } from '../../conformance/mock/environment.js'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { computeMedian, computeQuantile, formatMedian } from './statistics.js'

export type Row = { work: string; beside: string; result: string; target?: string; isMet?: boolean }

export const COMMAND: string = join(PACKAGE_ROOT, 'dist/cli.cjs')
export const getSubjectPath = (name: string): string => join(PACKAGE_ROOT, `dist/bench/${name}.js`)

export async function runNode(args: string[], cwd: string, env = createBareEnvironment(cwd)): Promise<string> {
  return (await promisify(execFile)(process.execPath, args, { cwd, env })).stdout
}

export async function runSubject<Result>(
  name: string,
  { directory, version, project }: Sandbox,
  ...extraArguments: string[]
): Promise<Result> {
  return JSON.parse(
    await runNode(['--expose-gc', getSubjectPath(name), directory, version, ...extraArguments], project),
  )
}

export async function measureMs(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now()
  await work()
  return performance.now() - start
}

export function createRatioRow(work: string, beside: string, pairs: [number, number][], limit: number): Row {
  const ratios = pairs.map(([subjectMs, baselineMs]) => subjectMs / baselineMs)
  return {
    work,
    beside: `${beside}, ${Number(computeMedian(pairs.map(([, baselineMs]) => baselineMs)).toPrecision(3))} ms`,
    result: formatMedian(ratios, 3, 'x'),
    target: `${limit}x`,
    isMet: computeMedian(ratios) <= limit,
  }
}

export function createLatencyRow(work: string, delays: number[], limitMs = 20): Row {
  const result = `p99 ${computeQuantile(delays, 0.99).toFixed(1)} ms (median ${computeMedian(delays).toFixed(1)}, n ${delays.length})`
  return {
    work,
    beside: '60 s poll, mean 30 s',
    result,
    target: `p99 ${limitMs} ms`,
    isMet: computeQuantile(delays, 0.99) <= limitMs,
  }
}

export function createAddedTimeRow(work: string, beside: string, pairs: [number, number][], limitMs?: number): Row {
  const addedMs = pairs.map(([subjectMs, baselineMs]) => subjectMs - baselineMs)
  return {
    work,
    beside: `${beside}, ${computeMedian(pairs.map(([, baselineMs]) => baselineMs)).toFixed(0)} ms`,
    result: formatMedian(addedMs, 1, ' ms more'),
    ...(limitMs && { target: `${limitMs} ms`, isMet: computeMedian(addedMs) <= limitMs }),
  }
}
