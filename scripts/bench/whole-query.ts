import { join } from 'node:path'
import { copyPlugin } from '../../conformance/driver/mod-probe.js'
import type { ScriptedResponse } from '../../conformance/fixture/schema.js'
import { MOD_PATH, PACKAGE_ROOT } from '../../src/base/package-root.js'
import type { Sandbox } from '../../src/patching/releases.js'
import { createAddedTimeRow, createRatioRow, type Row } from './measure.js'
import { type Arm, createLibraryArm, createPatchedArm, createStockArm, runOneShot } from './one-shot.js'
import { runInterleaved } from './statistics.js'
import { FIFTY_REQUESTS, LARGE_PROMPT_BYTES, LONG, SHORT } from './workload.js'

const createBudgetArm = (sdk: Sandbox): Arm => ({
  ...createLibraryArm(sdk, { rateLimits: { budget: { maxPercent: 90 } } }),
  accountName: 'work',
})

function compareArms([subject, baseline]: [Arm, Arm], responses: ScriptedResponse[], roundCount: number) {
  return runInterleaved(roundCount, {
    subject: () => runOneShot(subject, responses),
    baseline: () => runOneShot(baseline, responses),
  })
}

type Rounds = Awaited<ReturnType<typeof compareArms>>

const toPairs = (rounds: Rounds, key: 'totalMs' | 'importMs' = 'totalMs'): [number, number][] =>
  rounds.map(({ subject, baseline }) => [subject[key], baseline[key]])

export async function measurePatchedQuery(sdk: Sandbox): Promise<Row[]> {
  const rounds = await compareArms([createPatchedArm(sdk), createStockArm(sdk)], SHORT, 60)
  return [
    createRatioRow('one-shot query, patched', 'stock SDK', toPairs(rounds), 1.02),
    createAddedTimeRow('importing the patched SDK', 'stock SDK', toPairs(rounds, 'importMs'), 3),
  ]
}

export async function measurePartials(sdk: Sandbox): Promise<Row[]> {
  const options = { includePartialMessages: true }
  const rounds = await compareArms([createPatchedArm(sdk, options), createStockArm(sdk, options)], LONG, 20)
  return [createRatioRow('30,000 partial messages, patched', 'stock SDK', toPairs(rounds), 1.02)]
}

export async function measurePlugin(sdk: Sandbox): Promise<Row[]> {
  const createModArm = (path: string): Arm => createStockArm(sdk, { plugins: [copyPlugin(path, sdk.project)] })
  const emptyMod = join(PACKAGE_ROOT, 'scripts/bench/empty-mod')
  const rounds = await compareArms([createModArm(MOD_PATH), createModArm(emptyMod)], SHORT, 30)
  return [createRatioRow('one-shot query with usage-events', 'an empty mod', toPairs(rounds), 1.02)]
}

export async function measureImportedQuery(sdk: Sandbox): Promise<Row[]> {
  const arms = {
    'one-shot query, by import': createLibraryArm(sdk),
    'one-shot query with an account': { ...createLibraryArm(sdk), accountName: 'work' },
    'one-shot query with an account and a budget': createBudgetArm(sdk),
  }
  const rows: Row[] = []
  for (const [work, arm] of Object.entries(arms))
    rows.push(
      createAddedTimeRow(work, 'stock SDK', toPairs(await compareArms([arm, createStockArm(sdk)], SHORT, 30)), 90),
    )
  return rows
}

export async function measureLongResponse(sdk: Sandbox): Promise<Row[]> {
  const rounds = await compareArms([createBudgetArm(sdk), createStockArm(sdk)], LONG, 30)
  return [createRatioRow('30,000 deltas with an account and a budget', 'stock SDK', toPairs(rounds), 1.2)]
}

export async function measureLargeRequests(sdk: Sandbox): Promise<Row[]> {
  const promptBytes = LARGE_PROMPT_BYTES
  const rounds = await compareArms(
    [
      { ...createBudgetArm(sdk), promptBytes },
      { ...createStockArm(sdk), promptBytes },
    ],
    FIFTY_REQUESTS,
    1,
  )
  return [createRatioRow('50 requests of 600 KB and 1 s, by import', 'stock SDK', toPairs(rounds), 1.02)]
}
