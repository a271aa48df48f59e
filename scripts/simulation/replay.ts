// Replays a real account's requests and weekly readings through the ledger, and scores its forecasts.
import { sum, toCost } from '../../src/estimate/cost.js'
import { forecastPoints } from '../../src/estimate/forecast.js'
import { advanceLedger, EMPTY_LEDGER, recordCost } from '../../src/estimate/ledger.js'
import { readCsv, readTrace } from './workload.js'

const [FIRST_PERCENT, FORECAST_POINTS] = [3, 5]
/** A normal variable is within this many deviations of its mean with probability 90%. */
const INTERVAL_DEVIATIONS = 1.645
const WEEK_SECONDS = 7 * 86_400

/** At each rise of the reading, forecasts the points of the requests that really used the next five. */
export function replayAccount(tracePath: string, readingsPath: string): string[][] {
  const costs = readTrace(tracePath).map(({ seconds, model, tokens }) => ({ ...toCost(model, tokens), seconds }))
  const readings = readCsv(readingsPath, [], ['seconds', 'seven_day']).map((row) => ({
    seconds: Number(row.seconds),
    percent: Number(row.seven_day),
  }))
  const listCosts = (after: number, until: number) => costs.filter(({ seconds }) => seconds > after && seconds <= until)
  const forecasts: { error: number; isInInterval: boolean }[] = []
  let ledger = EMPTY_LEDGER
  for (const [index, { seconds, percent }] of readings.entries()) {
    const [previous, atMs] = [readings[index - 1], seconds * 1000]
    for (const cost of listCosts(previous?.seconds ?? 0, seconds))
      ledger = recordCost(ledger, cost, cost.seconds * 1000, 'replay')
    const window = { topic: 'window', kind: 'seven_day', utilization: percent / 100, resetsAt: WEEK_SECONDS } as const
    ledger = advanceLedger(ledger, [{ ...window, from: atMs, to: atMs, observedAtMs: atMs }], atMs)
    const [[meter], end] = [ledger.meters, readings.find((later) => later.percent >= percent + FORECAST_POINTS)]
    if (!meter || !end || percent < FIRST_PERCENT || percent <= (previous?.percent ?? 0)) continue
    const { mean, variance } = forecastPoints(ledger, meter, listCosts(seconds, end.seconds))
    const points = end.percent - percent
    forecasts.push({
      error: Math.abs(mean / points - 1),
      isInInterval: Math.abs(mean - points) <= INTERVAL_DEVIATIONS * Math.sqrt(variance),
    })
  }
  const formatShare = (count: number): string => `${count} of ${forecasts.length}`
  return [
    ['mean error', 'within 20%', 'within the 90% interval'],
    [
      `${((100 * sum(forecasts.map(({ error }) => error))) / forecasts.length).toFixed(1)}%`,
      formatShare(forecasts.filter(({ error }) => error <= 0.2).length),
      formatShare(forecasts.filter(({ isInInterval }) => isInInterval).length),
    ],
  ]
}
