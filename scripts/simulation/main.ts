// `npm run simulate [-- --trace file.csv] [--replay readings.csv] [--runs 300] [--seed 20000] [--write] [table…]`
import { parseArgs } from 'node:util'
import { markdownTable } from 'markdown-table'
import { computeQuantile } from '../bench/statistics.js'
import { writeDocsSection } from '../lib/docs-section.js'
import { type Cell, type CellResult, type Strategy, simulateCell } from './ceiling.js'
import { METERS } from './meters.js'
import { replayAccount } from './replay.js'
import {
  RATES,
  simulateAttribution,
  simulateRunaway,
  simulateTokenClasses,
  simulateUseElsewhere,
  simulateWeek,
} from './scheduling.js'
import { createListPriceMeter } from './simulation.js'
import { createTraceWorkload, generateSession, readTrace } from './workload.js'

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    trace: { type: 'string' },
    replay: { type: 'string' },
    runs: { type: 'string', default: '300' },
    // Develop on lower seeds, so that these stay unseen.
    seed: { type: 'string', default: '20000' },
    write: { type: 'boolean' },
  },
})
const [runCount, firstSeed] = [Number(values.runs), Number(values.seed)]
if (![runCount, firstSeed].every((value) => Number.isInteger(value) && value > 0))
  throw new Error('--runs and --seed take positive integers.')
const workload = values.trace ? createTraceWorkload(readTrace(values.trace)) : generateSession
// Each store access creates a timeout error in advance, and its stack trace would take a tenth of the time.
Error.stackTraceLimit = 0

const simulate = (cell: Cell, strategy: Strategy): Promise<CellResult> =>
  simulateCell(cell, strategy, firstSeed, runCount)
const CEILING_COLUMNS = ['mean points over', `late runs of ${runCount}`, 'unused', 'time', 'time while far']
const RATE_CELLS = RATES.flatMap((rate) =>
  [1, 8].map((workerCount) => ({
    names: [String(rate), String(workerCount)],
    meter: createListPriceMeter(rate),
    workerCount,
    limit: 80,
    workload,
  })),
)

async function createCeilingRow(cell: Cell): Promise<string[]> {
  const [reading, estimate] = [await simulate(cell, 'reading'), await simulate(cell, 'estimate')]
  return [
    `${reading.meanPointsOver.toFixed(2)} → ${estimate.meanPointsOver.toFixed(3)}`,
    `${reading.lateCount} → ${estimate.lateCount}`,
    estimate.medianPointsUnused.toFixed(1),
    `${(estimate.msPerPoint / reading.msPerPoint).toFixed(2)}x`,
    reading.farMs > 0 ? `${(estimate.farMs / reading.farMs).toFixed(2)}x` : '',
  ]
}

async function createCeilingTable(): Promise<string[][]> {
  const rows = [['points per $', 'workers', ...CEILING_COLUMNS]]
  for (const cell of RATE_CELLS) rows.push([...cell.names, ...(await createCeilingRow(cell))])
  return rows
}

async function createMetersTable(): Promise<string[][]> {
  const rows = [['meter', 'limit', ...CEILING_COLUMNS]]
  for (const [name, setup] of Object.entries(METERS)) {
    for (const limit of [80, 100])
      rows.push([name, String(limit), ...(await createCeilingRow({ ...setup, workerCount: 4, limit, workload }))])
  }
  return rows
}

const formatPercent = (outcomes: boolean[]): string =>
  `${((100 * outcomes.filter(Boolean).length) / outcomes.length).toFixed(1)}%`

async function createWrapUpTable(): Promise<string[][]> {
  const rows = [
    [
      'points per $',
      'workers',
      'ended with a summary',
      'late runs',
      'unused',
      'note ignored: points over, late runs',
      'early notes',
    ],
  ]
  for (const cell of RATE_CELLS) {
    const [plain, wrapped, ignored] = [
      await simulate(cell, 'estimate'),
      await simulate(cell, 'wrap-up'),
      await simulate(cell, 'ignored'),
    ]
    const cutShort = wrapped.tasks.filter(({ outcome, requestCount }) => outcome !== 'finished' && requestCount > 0)
    rows.push([
      ...cell.names,
      formatPercent(cutShort.map(({ outcome }) => outcome === 'wrapped-up')),
      `${plain.lateCount} → ${wrapped.lateCount}`,
      `${plain.medianPointsUnused.toFixed(1)} → ${wrapped.medianPointsUnused.toFixed(1)}`,
      `${ignored.meanPointsOver.toFixed(3)}, ${ignored.lateCount}`,
      formatPercent(wrapped.tasks.filter(({ pointsBelow }) => pointsBelow > 15).map(({ hasNote }) => hasNote)),
    ])
  }
  return rows
}

async function repeatSimulation<Result>(
  count: number,
  simulateOnce: (seed: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = []
  for (let index = 0; index < count; index++) results.push(await simulateOnce(firstSeed + index))
  return results
}

const formatShare = (outcomes: boolean[]): string => `${outcomes.filter(Boolean).length} of ${outcomes.length}`

async function createSchedulingTable(): Promise<string[][]> {
  const rows = [['work', 'result']]
  for (const taskCount of [4, 8]) {
    const outcomes = await repeatSimulation(runCount, (seed) => simulateAttribution(workload, seed, taskCount))
    rows.push([
      `\`runUsage\` of ${taskCount} concurrent tasks is within 20% or one point`,
      formatShare(outcomes.flat()),
    ])
  }
  const errors = await repeatSimulation(runCount, (seed) => simulateUseElsewhere(workload, seed))
  const runaways = await repeatSimulation(runCount, (seed) => simulateRunaway(workload, seed))
  const weeks = await repeatSimulation(Math.ceil(runCount / 25), (seed) => simulateWeek(workload, seed))
  const finishedCount = runaways.reduce((total, run) => total + run.finishedCount, 0)
  const leastUsed = Math.min(...weeks.map(({ usedPoints }) => usedPoints))
  const mostAbove = Math.max(...weeks.map(({ maxPointsAboveLine }) => maxPointsAboveLine))
  return [
    ...rows,
    [
      '15 points used elsewhere between runs are unattributed, within one point',
      `${formatShare(errors.map((error) => error <= 1))}; largest error ${computeQuantile(errors, 1).toFixed(1)}`,
    ],
    ...RATES.map((rate) => {
      const points = runaways
        .filter(({ pointsPerUsd }) => pointsPerUsd === rate)
        .map(({ runawayPoints }) => runawayPoints)
      return [
        `a runaway task with \`maxRunPercent: 10\` ends between 7 and 11 points, at ${rate} points per $`,
        `${formatShare(points.map((value) => value >= 7 && value <= 11))}; ${points.filter((value) => value > 11).length} above`,
      ]
    }),
    ['the three ordinary tasks beside it finish', `${finishedCount} of ${3 * runCount}`],
    [
      'two runs of equal list price, of cache reads and of output, each get their points within 20%',
      formatShare((await repeatSimulation(runCount, simulateTokenClasses)).flat()),
    ],
    [
      `a paced week with limit 90 and margin 5, ${weeks.length} runs`,
      `uses at least ${leastUsed.toFixed(1)}; at most ${mostAbove.toFixed(1)} above its line`,
    ],
  ]
}

async function createReplayTable(): Promise<string[][]> {
  if (!values.trace || !values.replay) throw new Error('The replay needs --trace and --replay.')
  return replayAccount(values.trace, values.replay)
}

const TABLES = {
  ceiling: createCeilingTable,
  meters: createMetersTable,
  'wrap-up': createWrapUpTable,
  scheduling: createSchedulingTable,
}
const tables: Record<string, () => Promise<string[][]>> = values.replay ? { replay: createReplayTable } : TABLES
for (const name of positionals.length > 0 ? positionals : Object.keys(tables)) {
  const createTable = Object.hasOwn(tables, name) ? tables[name] : undefined
  if (!createTable) throw new Error(`The simulations are: ${Object.keys(tables).join(', ')}.`)
  const table = markdownTable(await createTable())
  console.log(`${table}\n`)
  if (values.write) writeDocsSection('performance.md', table, values.trace && !values.replay ? `${name}-trace` : name)
}
