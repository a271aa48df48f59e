import { parseArgs } from 'node:util'
import type { Run } from '../../src/account/public-types.js'
import { formatClockTime, formatDuration } from '../../src/base/time-format.js'
import { parseDurationMs } from '../shared/budget-options.js'
import {
  type Cell,
  detectTerminal,
  formatJson,
  formatRow,
  getRowWidth,
  measureColumns,
  type Terminal,
  truncateText,
  wrapCells,
} from '../shared/layout.js'
import { parseAccountName, readAccountText, STORE_OPTIONS, withAccount, withStore } from '../shared/store-options.js'
import { watchOutput } from '../shared/watch.js'

const OPTIONS = {
  ...STORE_OPTIONS,
  since: { type: 'string' },
  watch: { type: 'boolean' },
  json: { type: 'boolean' },
} as const
const STATE_STYLES: Partial<Record<Run['state'], Cell[1]>> = {
  running: 'green',
  waiting: 'yellow',
  stopped: 'red',
  lost: 'red',
}
const WINDOWS = { five_hour: '5h', seven_day: '7d' }
const LABEL_WIDTHS = { max: 40, min: 12 }

/** `unit` precedes the value where there is no heading. */
type Column = { heading: string; unit?: string }

const formatPoints = (points: number | undefined): Cell => [points === undefined ? '' : points.toFixed(1)]
const POINT_COLUMNS = Object.values(WINDOWS).map((name) => ({ heading: name, unit: name }))

function createRunRow(
  { label, state, reason, resumesAt, startedAt, endedAt, waitedMs, points }: Run,
  nowMs: number,
): Cell[] {
  const until = state === 'waiting' && resumesAt ? ` until ${formatClockTime(Date.parse(resumesAt), nowMs)}` : ''
  return [
    [label],
    [formatClockTime(Date.parse(startedAt), nowMs)],
    [`${state}${reason ? ` (${reason})` : ''}${until}`, STATE_STYLES[state]],
    [formatDuration((endedAt ? Date.parse(endedAt) : nowMs) - Date.parse(startedAt))],
    [waitedMs >= 1000 ? formatDuration(waitedMs) : ''],
    ...Object.keys(WINDOWS).map((kind) => formatPoints(points[kind])),
  ]
}

function createTotalRows(runs: readonly Run[]): Cell[][] {
  const totals = new Map<string, { count: number; points: (number | undefined)[] }>()
  for (const run of runs) {
    const { count = 0, points = [] } = totals.get(run.label) ?? {}
    const added = Object.keys(WINDOWS).map((kind, index) =>
      run.points[kind] === undefined ? points[index] : (points[index] ?? 0) + run.points[kind],
    )
    totals.set(run.label, { count: count + 1, points: added })
  }
  return [...totals]
    .sort(
      ([, first], [, second]) =>
        (second.points[1] ?? 0) - (first.points[1] ?? 0) || (second.points[0] ?? 0) - (first.points[0] ?? 0),
    )
    .map(([label, { count, points }]) => [[label], [String(count)], ...points.map(formatPoints)])
}

/** The first column is a label, which is shortened to fit. If that is not enough, each row takes several lines. */
function renderTable(columns: Column[], rows: Cell[][], terminal: Terminal): string[] {
  const table = [columns.map(({ heading }): Cell => [heading, 'dim']), ...rows]
  const [labelWidth = 0, ...otherWidths] = measureColumns(table)
  const width = Math.min(labelWidth, LABEL_WIDTHS.max, terminal.columns - getRowWidth([1, ...otherWidths]) + 1)
  if (width >= Math.min(labelWidth, LABEL_WIDTHS.min)) {
    return table.map(([[label, style] = ['', undefined], ...cells]) =>
      formatRow([[truncateText(label, width), style], ...cells], [width, ...otherWidths], terminal),
    )
  }
  return rows.flatMap(([[label] = [''], ...cells]) => {
    const details = cells.map(
      ([text, style], index): Cell => [text && [columns[index + 1]?.unit, text].filter(Boolean).join(' '), style],
    )
    return [
      ...wrapCells([[truncateText(label, terminal.columns), 'bold']], terminal),
      ...wrapCells(details, terminal, '  '),
    ]
  })
}

/** `maxLineCount` keeps the newest runs and the totals on one screen. */
function renderRuns(runs: readonly Run[], nowMs: number, maxLineCount: number): string {
  if (runs.length === 0) return 'No runs.'
  const terminal = detectTerminal()
  const runColumns = [
    { heading: 'label' },
    { heading: 'started' },
    { heading: 'state' },
    { heading: 'took', unit: 'took' },
    { heading: 'waited', unit: 'waited' },
  ]
  const runLines = renderTable(
    [...runColumns, ...POINT_COLUMNS],
    runs.map((run) => createRunRow(run, nowMs)),
    terminal,
  )
  const totalLines = renderTable(
    [{ heading: 'label' }, { heading: 'runs', unit: 'runs' }, ...POINT_COLUMNS],
    createTotalRows(runs),
    terminal,
  )
  const totals = [
    '',
    ...totalLines.slice(0, maxLineCount / 3),
    ...wrapCells([['Points are estimates.', 'dim']], terminal),
  ]
  return [...runLines.slice(0, maxLineCount - totals.length), ...totals].join('\n')
}

export async function runRunsCommand(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({ args, allowPositionals: true, options: OPTIONS })
  const name = parseAccountName(positionals, 'runs')
  const sinceMs = values.since === undefined ? Number.POSITIVE_INFINITY : parseDurationMs(values.since, '--since')
  return withStore(values, async (commandStore) => {
    await readAccountText(commandStore, name, false)
    return withAccount(commandStore, name, async (account) => {
      let runs: Run[] = []
      const render = async (): Promise<string> => {
        const nowMs = account.clock.now()
        runs = (await account.listRuns()).filter(({ endedAt }) => !endedAt || nowMs - Date.parse(endedAt) <= sinceMs)
        const maxLineCount = (values.watch && process.stdout.rows - 1) || Number.POSITIVE_INFINITY
        return values.json ? formatJson({ runs }) : renderRuns(runs, nowMs, maxLineCount)
      }
      if (values.watch) await watchOutput({ isJson: values.json === true, render, getKey: () => JSON.stringify(runs) })
      else console.log(await render())
      return 0
    })
  })
}
