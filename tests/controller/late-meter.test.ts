import { expect, it } from 'vitest'
import { simulateCell } from '../../scripts/simulation/ceiling.js'
import { METERS } from '../../scripts/simulation/meters.js'
import { generateSession } from '../../scripts/simulation/workload.js'

it('on a meter that is 45 s late, runs wait for their readings and use the room', async () => {
  const cell = { ...METERS['readings are 45 s late'], workerCount: 4, limit: 100, workload: generateSession }
  const { medianPointsUnused, lateCount } = await simulateCell(cell, 'estimate', 1, 15)
  expect(medianPointsUnused).toBeLessThan(3.5)
  expect(lateCount).toBe(0)
})
