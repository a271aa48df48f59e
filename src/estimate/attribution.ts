// Divides the points that runs have used among their labels.
import { roundPoints } from '../usage/pace.js'
import { sum } from './cost.js'

/** Costs in weighted tokens, least recently used first. A list, so that `__proto__` is an ordinary label. */
export type LabelCosts = readonly (readonly [label: string, cost: number])[]

export const UNLABELLED = '(unlabelled)'
export const MAX_LABEL_LENGTH = 200
const OTHER = '(other)'
const MAX_LABEL_COUNT = 100
/** Recently used labels are kept too, so that a run in progress can grow into the largest. */
const RECENT_LABEL_COUNT = 32

/** Returns the name of `directory`. */
export function getDefaultLabel(directory: string): string {
  const name = directory.split(/[\\/]/).findLast((part) => part.trim() !== '') ?? UNLABELLED
  return [...name].slice(0, MAX_LABEL_LENGTH).join('')
}

/** Keeps the largest labels in their order, and adds up the rest under `(other)`. */
function keepLargest(labels: LabelCosts): LabelCosts {
  const named = labels.filter(([label]) => label !== OTHER)
  if (named.length <= MAX_LABEL_COUNT) return labels
  const largest = new Set(named.sort((first, second) => second[1] - first[1]).slice(0, MAX_LABEL_COUNT))
  const otherCost = sum(labels.filter((entry) => !largest.has(entry)).map(([, cost]) => cost))
  return [[OTHER, otherCost], ...labels.filter((entry) => largest.has(entry))]
}

export function addLabelCost(labels: LabelCosts, label: string, cost: number): LabelCosts {
  const [, knownCost = 0] = labels.find(([name]) => name === label) ?? []
  const updated: LabelCosts = [...labels.filter(([name]) => name !== label), [label, Math.max(knownCost + cost, 0)]]
  return [...keepLargest(updated.slice(0, -RECENT_LABEL_COUNT)), ...updated.slice(-RECENT_LABEL_COUNT)]
}

/** Divides `points` in proportion to the costs. The largest share is first. */
export function dividePoints(labels: LabelCosts, points: number): Record<string, number> {
  const totalCost = sum(labels.map(([, cost]) => cost))
  const shares = keepLargest(labels).map(
    ([label, cost]) => [label, roundPoints((points * cost) / (totalCost || 1))] as const,
  )
  return Object.fromEntries(shares.sort((first, second) => second[1] - first[1]))
}
