// One fixture on the stock SDK and on a patched copy, side by side.
import { listEvents, listSnapshots } from '../../conformance/checks/views.js'
import { replayIsolated } from '../../conformance/driver/isolated.js'
import type { StepRecord } from '../../conformance/driver/recording.js'
import { loadFixture } from '../../conformance/fixture/load.js'
import { createPatchedSandbox } from '../../src/patching/releases.js'
import { getDevelopmentSdk } from '../lib/development-sdk.js'

const COLUMN_WIDTH = 42
const BAR_WIDTH = 20

function drawBar(percent: number): string {
  const filled = Math.min(Math.ceil((percent / 100) * BAR_WIDTH), BAR_WIDTH)
  return `${'█'.repeat(filled).padEnd(BAR_WIDTH, '░')} ${String(percent).padStart(3)}%`
}

function formatStockColumn({ messages }: StepRecord): string[] {
  return listEvents(messages).map(({ status, utilization }) =>
    typeof utilization === 'number' ? `${status}, utilization ${utilization}` : `${status}, no utilization`,
  )
}

function formatPatchedColumn({ messages, alerts, changes }: StepRecord): string[] {
  const drawMeter = (windows: Record<string, { used_percentage: number }>, kind: string): string =>
    `${kind} ${windows[kind] ? drawBar(windows[kind].used_percentage) : 'gone until a response'.padEnd(BAR_WIDTH + 5)}`
  return [
    ...listSnapshots(messages).map(
      (snapshot) => `${drawMeter(snapshot, 'five_hour')}  seven_day ${snapshot.seven_day?.used_percentage}%`,
    ),
    ...alerts.map(({ kind, threshold, percentUsed }) => `onThreshold(${threshold}): ${kind} is at ${percentUsed}%`),
    ...changes.map(({ cause, plan }) => `onChange: cause ${cause}, plan ${plan?.state}`),
  ]
}

function printColumns(left: string[], right: string[]): void {
  for (let row = 0; row < Math.max(left.length, right.length, 1); row++) {
    const formatCell = (lines: string[]): string => lines[row] ?? (row === 0 ? '(nothing)' : '')
    console.log(`  ${formatCell(left).padEnd(COLUMN_WIDTH - 2)}${formatCell(right)}`)
  }
}

export async function showPatch(signal: AbortSignal): Promise<void> {
  const fixture = { ...loadFixture('reset-idle'), compareWithStock: true }
  const sandbox = await createPatchedSandbox(getDevelopmentSdk())
  try {
    console.log(`Patched a copy of SDK ${sandbox.version}. Replaying "${fixture.name}" against a mock on loopback...\n`)
    const [replay] = await replayIsolated({ sdk: { ...sandbox, route: 'patched' }, fixtures: [fixture] }, signal)
    printColumns(["STOCK (the event's declared fields)"], ['PATCHED'])
    for (const [index, { about }] of fixture.steps.entries()) {
      const [stock, patched] = [replay?.stock?.[0].steps[index], replay?.recording.steps[index]]
      if (!stock || !patched)
        throw new Error(`The replay failed: ${replay?.recording.error ?? replay?.stock?.[0].error}`)
      console.log(`\n${index + 1}. ${about}`)
      printColumns(formatStockColumn(stock), formatPatchedColumn(patched))
    }
  } finally {
    sandbox.remove()
  }
}
