import { describe, expect, it } from 'vitest'
import { pace } from './pace.js'

const NOW = 1_800_000_000
const toIso = (inSeconds) => new Date((NOW + inSeconds) * 1000).toISOString()

describe('pace', () => {
  const computePace = (hours, percentUsed, kind = 'five_hour') =>
    pace({ kind, percentUsed, resetsAt: toIso(18_000) }, (NOW + hours * 3600) * 1000)

  it('projects from used over elapsed', () => {
    expect(computePace(1, 10)).toEqual({ expectedPercent: 20, projectedPercent: 50 })
    expect(computePace(1, 20)).toEqual({ expectedPercent: 20, projectedPercent: 100 })
    expect(computePace(1, 50)).toEqual({ expectedPercent: 20, projectedPercent: 250, runsOutAt: toIso(7200) })
    expect(computePace(1, 120).runsOutAt).toBe(toIso(3600))
    expect(computePace(-79, 25, 'seven_day_opus')).toEqual({ expectedPercent: 50, projectedPercent: 50 })
  })

  it('projects from observedAt, and counts from an early reset', () => {
    const week = { kind: 'seven_day', percentUsed: 40, resetsAt: toIso(72 * 3600) }
    expect(pace({ ...week, observedAt: toIso(-45 * 3600) }, NOW * 1000).projectedPercent).toBeCloseTo(131.76)
    expect(pace({ ...week, percentUsed: 45, earlyResetAt: toIso(-86_400) }, NOW * 1000).projectedPercent).toBe(180)
  })

  it('returns undefined in the first 5%, after the reset, or of a window of unknown length', () => {
    expect(computePace(0.24, 10)).toBeUndefined()
    expect(computePace(5, 10)).toBeUndefined()
    expect(computePace(1, 10, 'monthly')).toBeUndefined()
  })
})
