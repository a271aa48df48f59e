// Records which single checks the stock SDK fails, from the oldest and newest release of each data source.
import { writeFileSync } from 'node:fs'
import { runRelease } from '../cli/commands/conform-release.js'
import { createInterruptSignal } from '../cli/interrupt-signal.js'
import { BASELINE_FILE, type Baseline, getCheckId } from '../conformance/baseline.js'
import type { CheckResult } from '../conformance/checks/result.js'
import { CATALOG } from '../src/patching/catalog.js'

const SAMPLES = {
  '>=0.2.112 <0.3.242': ['0.2.112', '0.3.241'],
  '>=0.3.242': ['0.3.242', '0.3.270', CATALOG.newestVerified],
}

const signal = createInterruptSignal()
const baseline: Baseline = []
for (const [range, versions] of Object.entries(SAMPLES)) {
  const [failed, passed] = [new Set<string>(), new Set<string>()]
  for (const version of versions) {
    const { checks, error } = await runRelease(version, 'stock', { signal, onProgress: console.error })
    const listIds = (status: CheckResult['status']): string[] =>
      checks.filter((check) => check.status === status).map(getCheckId)
    const failing = listIds('fail')
    const broken = error ?? failing.find((id) => id.includes(' replay '))
    if (broken) throw new Error(`The baseline was not written: on ${version}, ${broken}`)
    for (const id of failing) failed.add(id)
    for (const id of listIds('pass')) if (!failing.includes(id)) passed.add(id)
  }
  const ids = [...failed].sort()
  baseline.push({ range, lacks: ids.filter((id) => !passed.has(id)), varies: ids.filter((id) => passed.has(id)) })
}
writeFileSync(BASELINE_FILE, `${JSON.stringify(baseline, null, 2)}\n`)
