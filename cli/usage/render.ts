// Renders an account's usage for a person, for a status line, and as JSON.
import type { AccountWindow } from '../../src/account/public-types.js'
import { toPrintable } from '../../src/base/text.js'
import { formatClockTime, formatDuration } from '../../src/base/time-format.js'
import { pace } from '../../src/usage/pace.js'
import type { OverageSpend, PlanState } from '../../src/usage/plan-types.js'
import {
  type Cell,
  formatCell,
  formatJson,
  formatRow,
  getRowWidth,
  measureColumns,
  type Terminal,
  truncateText,
  wrapCells,
  wrapText,
} from '../shared/layout.js'
import type { View } from './view.js'

const BAR_WIDTHS = { full: 16, narrow: 8 }
const [WARNING_PERCENT, CRITICAL_PERCENT] = [75, 90]
const SHORT_NAMES: Record<string, string> = { five_hour: '5h', seven_day: '7d', seven_day_overage_included: 'fable' }

const formatCountdown = (iso: string, nowMs: number): string => formatDuration(Date.parse(iso) - nowMs)

/** The bar is empty only at 0 and full only at 100. `|` marks `markerPercent`. */
function drawBar(percent: number, width: number, { isStyled }: Terminal, markerPercent?: number): string {
  const [used, free] = isStyled ? ['█', '░'] : ['#', '.']
  const usedCount = Math.min(Math.ceil((percent / 100) * width), percent < 100 ? width - 1 : width)
  const cells = [...used.repeat(usedCount).padEnd(width, free)]
  if (markerPercent !== undefined) cells[Math.min(Math.floor((markerPercent / 100) * width), width - 1)] = '|'
  return cells.join('')
}

function createPaceCell(window: AccountWindow, nowMs: number): Cell {
  if (window.percentUsed >= 100) return ['used up', 'red']
  const { runsOutAt, projectedPercent } = pace(window, nowMs) ?? {}
  if (runsOutAt && Date.parse(runsOutAt) > nowMs) return [`runs out in ${formatCountdown(runsOutAt, nowMs)}`, 'yellow']
  return projectedPercent === undefined
    ? ['']
    : [`on pace for ${Math.round(projectedPercent)}%`, (runsOutAt && 'yellow') || undefined]
}

function createWindowRow(
  window: AccountWindow,
  barWidth: number,
  { nowMs, paceLimits }: View,
  terminal: Terminal,
): Cell[] {
  const { kind, percentUsed, resetsAt, observedAt } = window
  const paceLimit = paceLimits?.[kind]
  const color = percentUsed >= CRITICAL_PERCENT ? 'red' : percentUsed >= WARNING_PERCENT ? 'yellow' : 'green'
  return [
    [kind],
    [`${drawBar(percentUsed, barWidth, terminal, paceLimit)} ${String(percentUsed).padStart(3)}%`, color],
    [`resets ${formatClockTime(Date.parse(resetsAt), nowMs)} (${formatCountdown(resetsAt, nowMs)})`],
    createPaceCell(window, nowMs),
    [paceLimit === undefined ? '' : `| at ${Math.floor(paceLimit)}%`],
    [`${formatDuration(nowMs - Date.parse(observedAt))} ago`, 'dim'],
  ]
}

function renderLabels(
  { kind }: AccountWindow,
  barWidth: number,
  indent: number,
  { byLabel }: View,
  terminal: Terminal,
): string[] {
  const { labels = {}, unattributed = 0 } = byLabel?.[kind] ?? {}
  const entries: [string, number][] = [...Object.entries(labels), ['(unattributed)', unattributed]]
  return entries
    .filter(([, points]) => points > 0)
    .sort((first, second) => second[1] - first[1])
    .map(([label, points]) => {
      const prefix = `${' '.repeat(indent)}${drawBar(points, barWidth, terminal)} ${points.toFixed(1).padStart(4)}  `
      const text = truncateText(label, terminal.columns - prefix.length)
      return formatCell([prefix, 'dim'], terminal) + toPrintable(text)
    })
}

/** One line per window if that fits, with a narrower bar if need be. Otherwise the details go on further lines. */
function renderWindows(view: View, terminal: Terminal): string[] {
  const { rateLimits } = view.usage
  const createRows = (barWidth: number): Cell[][] =>
    rateLimits.map((window) => createWindowRow(window, barWidth, view, terminal))
  const fittingWidth = Object.values(BAR_WIDTHS).find(
    (width) => getRowWidth(measureColumns(createRows(width))) <= terminal.columns,
  )
  const barWidth = fittingWidth ?? BAR_WIDTHS.full
  const rows = createRows(barWidth)
  const widths = measureColumns(rows)
  return rateLimits.flatMap((window, index) => {
    const row = rows[index] ?? []
    if (fittingWidth)
      return [
        formatRow(row, widths, terminal),
        ...renderLabels(window, barWidth, Number(widths[0]) + 2, view, terminal),
      ]
    const heading =
      getRowWidth(widths.slice(0, 2)) <= terminal.columns
        ? [formatRow(row.slice(0, 2), widths, terminal)]
        : wrapCells(row.slice(0, 2), terminal)
    return [
      ...heading,
      ...wrapCells(row.slice(2), terminal, '  '),
      ...renderLabels(window, BAR_WIDTHS.narrow, 2, view, terminal),
    ]
  })
}

function formatMoney(minorUnits: number, currency: string | undefined): string {
  if (!currency || !/^[a-z]{3}$/i.test(currency)) return `${minorUnits} credits`
  const format = new Intl.NumberFormat('en', { style: 'currency', currency })
  return format.format(minorUnits / 10 ** (format.resolvedOptions().maximumFractionDigits ?? 2))
}

function describeSpend({ percentUsed, used, limit, currency }: OverageSpend): Cell {
  const limitText = limit === undefined ? undefined : `of ${formatMoney(limit, currency)}`
  const percent = percentUsed === undefined ? undefined : `${percentUsed}%`
  const parts =
    used === undefined
      ? [percent, limitText]
      : [formatMoney(used, currency), limitText ?? 'with no limit', percent && `(${percent})`]
  return [`Overage spent: ${parts.filter(Boolean).join(' ') || 'not known'}`]
}

function describePlan(plan: PlanState, nowMs: number): Cell | undefined {
  if (plan.state === 'overage') return ['Requests are being served from paid overage.', 'red']
  if (plan.state === 'refused') return [`The last request was refused: ${plan.reason}.`, 'red']
  if (!('resumesAt' in plan)) return undefined
  const subject = plan.state === 'blocked' ? 'Blocked' : 'One model is blocked'
  const cause = plan.windows.length > 0 ? ` by ${plan.windows.join(', ')}` : ''
  return [`${subject}${cause} for ${formatCountdown(plan.resumesAt, nowMs)}.`, 'red']
}

function describeBudget({ budget, budgetCause, usage, nowMs }: View): Cell | undefined {
  if (!budget) return undefined
  if (budget.state === 'ok' && (usage.rateLimits.length > 0 || usage.overage)) return ['Within budget.', 'green']
  if (!('windows' in budget)) return usage.rateLimits.length > 0 ? undefined : ['So the budget refuses nothing.']
  const resumption = budget.resumesAt ? ` Room again in ${formatCountdown(budget.resumesAt, nowMs)}.` : ''
  return [`The budget is spent: ${budgetCause}.${resumption}`, 'red']
}

function describeRuns({ runCounts }: View): Cell | undefined {
  const parts = Object.entries(runCounts ?? {}).flatMap(([state, count]) => (count > 0 ? `${count} ${state}` : []))
  return parts.length > 0 ? [`Runs: ${parts.join(', ')}.`] : undefined
}

export function renderText(view: View, terminal: Terminal): string {
  const { title, usage, nowMs, byLabel } = view
  const hasWindows = usage.rateLimits.length > 0
  const notes: (Cell | undefined)[] = [
    hasWindows ? undefined : ['No live reading: none was recorded yet, or every window has reset since.'],
    byLabel && hasWindows ? ['The points per label are estimates.', 'dim'] : undefined,
    usage.overage && describeSpend(usage.overage),
    describePlan(usage.plan, nowMs),
    describeBudget(view),
    describeRuns(view),
  ]
  const noteLines = notes.flatMap((note) => (note ? wrapText(note, terminal) : []))
  return [formatCell([title, 'bold'], terminal), ...renderWindows(view, terminal), ...noteLines].join('\n')
}

/** Plain ASCII with no text of the user's or the server's, so that tmux can show it. */
export function renderLine({ usage: { rateLimits, overage, plan }, budget, nowMs }: View): string {
  const parts = rateLimits.map(({ kind, percentUsed, resetsAt }) => {
    const name = SHORT_NAMES[kind] ?? kind.replace('seven_day_', '').replace(/\W/g, '_')
    return `${name} ${percentUsed}% until ${formatClockTime(Date.parse(resetsAt), nowMs)}`
  })
  if (overage?.percentUsed) parts.push(`spend ${Number(overage.percentUsed)}%`)
  if (!['ok', 'warning', 'unknown'].includes(plan.state)) parts.push(plan.state)
  if (budget?.state === 'spent') parts.push('budget spent')
  return [...new Set(parts)].join(' | ') || 'no live reading'
}

export function renderJson({ usage, budget, budgetCause, byLabel, paceLimits, runCounts, nowMs }: View): string {
  const rateLimits = usage.rateLimits.map((window) => ({
    ...window,
    pace: pace(window, nowMs),
    paceLimit: paceLimits?.[window.kind],
  }))
  return formatJson({ ...usage, rateLimits, budget, budgetCause, byLabel, runs: runCounts })
}
