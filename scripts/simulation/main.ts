// `npm run simulate [-- --trace file.csv] [--runs 300] [--seed 3000] [--limit 80] [--write] [ceiling|scheduling]`
import { parseArgs } from 'node:util'
import { markdownTable } from 'markdown-table'
import { computeQuantile } from '../bench/statistics.js'
import { writeDocsSection } from '../lib/docs-section.js'
import { type Cell, simulateCell } from './ceiling.js'
import { RATES, simulateAttribution, simulateRunaway, simulateUseElsewhere, simulateWeek } from './scheduling.js'
import { generateSession, readTrace } from './workload.js'

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    trace: { type: 'string' },
    runs: { type: 'string', default: '300' },
    // The constants were tuned on lower seeds.
    seed: { type: 'string', default: '3000' },
    limit: { type: 'string', default: '80' },
    write: { type: 'boolean' },
  },
})
const [runCount, firstSeed, limit] = [Number(values.runs), Number(values.seed), Number(values.limit)]
if (![runCount, firstSeed, limit].every((value) => Number.isInteger(value) && value > 0))
  throw new Error('--runs, --seed and --limit take positive integers.')
const workload = values.trace ? readTrace(values.trace) : generateSession
// Each store access creates a timeout error in advance, and its stack trace would take a tenth of the time.
Error.stackTraceLimit = 0

async function createCeilingRow(cell: Cell): Promise<string[]> {
  const reading = await simulateCell(cell, 'reading', workload, firstSeed, runCount)
  const estimate = await simulateCell(cell, 'estimate', workload, firstSeed, runCount)
  return [
    String(cell.pointsPerUsd),
    String(cell.workerCount),
    `${reading.meanPointsOver.toFixed(2)} → ${estimate.meanPointsOver.toFixed(3)}`,
    estimate.meanPointsOver > 0 ? `${(reading.meanPointsOver / estimate.meanPointsOver).toFixed(0)}x` : 'none over',
    `${reading.lateCount} → ${estimate.lateCount}`,
    estimate.medianPointsUnused.toFixed(1),
    `${(estimate.msPerPoint / reading.msPerPoint).toFixed(2)}x`,
    `${(estimate.farMs / reading.farMs).toFixed(2)}x`,
  ]
}

async function createCeilingTable(): Promise<string[][]> {
  const header = ['points per $', 'workers', 'mean points over', 'fewer', `late runs of ${runCount}`]
  const rows = [[...header, 'unused', 'time', 'time while far']]
  for (const pointsPerUsd of RATES)
    for (const workerCount of [1, 8]) rows.push(await createCeilingRow({ pointsPerUsd, workerCount, limit }))
  return rows
}

async function repeatSimulation<Result>(count: number, simulate: (seed: number) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = []
  for (let index = 0; index < count; index++) results.push(await simulate(firstSeed + index))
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
      `a paced week with limit 90 and margin 5, ${weeks.length} runs`,
      `uses at least ${leastUsed.toFixed(1)}; at most ${mostAbove.toFixed(1)} above its line`,
    ],
  ]
}

const TABLES = { ceiling: createCeilingTable, scheduling: createSchedulingTable }
for (const name of positionals.length > 0 ? positionals : Object.keys(TABLES)) {
  if (!Object.hasOwn(TABLES, name)) throw new Error(`The simulations are: ${Object.keys(TABLES).join(', ')}.`)
  const table = markdownTable(await TABLES[name as keyof typeof TABLES]())
  console.log(`${table}\n`)
  if (values.write)
    writeDocsSection(
      'performance.md',
      table,
      [name, values.trace && 'trace', limit === 100 && 'full'].filter(Boolean).join('-'),
    )
}
