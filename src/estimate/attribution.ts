// Divides the points that runs have used among their labels.
import { roundPoints } from '../usage/pace.js'
import { sum } from './cost.js'
import { dot } from './gaussian.js'

/** Weighted tokens by class, so that what the account learns about the classes later applies to every label alike. */
export type ClassCosts = readonly [input: number, cacheRead: number, output: number]

/** Least recently used first. A list, so that `__proto__` is an ordinary label. */
export type LabelCosts = readonly (readonly [label: string, costs: ClassCosts])[]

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

const NO_COSTS: ClassCosts = [0, 0, 0]

function addCosts([input, cacheRead, output]: ClassCosts, added: ClassCosts): ClassCosts {
  return [Math.max(input + added[0], 0), Math.max(cacheRead + added[1], 0), Math.max(output + added[2], 0)]
}

/** Keeps the largest labels in their order, and adds up the rest under `(other)`. */
function keepLargest(labels: LabelCosts): LabelCosts {
  const named = labels.filter(([label]) => label !== OTHER)
  if (named.length <= MAX_LABEL_COUNT) return labels
  const largest = new Set(named.sort((first, second) => sum(second[1]) - sum(first[1])).slice(0, MAX_LABEL_COUNT))
  const otherCosts = labels
    .filter((entry) => !largest.has(entry))
    .reduce((total, [, costs]) => addCosts(total, costs), NO_COSTS)
  return [[OTHER, otherCosts], ...labels.filter((entry) => largest.has(entry))]
}

export function addLabelCost(labels: LabelCosts, label: string, costs: ClassCosts): LabelCosts {
  const [, knownCosts = NO_COSTS] = labels.find(([name]) => name === label) ?? []
  const updated: LabelCosts = [...labels.filter(([name]) => name !== label), [label, addCosts(knownCosts, costs)]]
  return [...keepLargest(updated.slice(0, -RECENT_LABEL_COUNT)), ...updated.slice(-RECENT_LABEL_COUNT)]
}

/** Divides `points` in proportion to the costs, each class times its factor. The largest share is first. */
export function dividePoints(labels: LabelCosts, points: number, factors: ClassCosts): Record<string, number> {
  const totalCost = sum(labels.map(([, costs]) => dot(costs, factors)))
  const shares = keepLargest(labels).map(
    ([label, costs]) => [label, roundPoints((points * dot(costs, factors)) / (totalCost || 1))] as const,
  )
  return Object.fromEntries(shares.sort((first, second) => second[1] - first[1]))
}
