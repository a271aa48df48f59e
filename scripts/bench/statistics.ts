export function computeQuantile(samples: readonly number[], fraction: number): number {
  const sorted = samples.toSorted((first, second) => first - second)
  return sorted[Math.min(Math.max(Math.ceil(fraction * sorted.length) - 1, 0), sorted.length - 1)] ?? Number.NaN
}

/** The same clock in every process of one machine. */
export const getMonotonicMs = (): number => Number(process.hrtime.bigint()) / 1e6

export const computeMedian = (samples: readonly number[]): number => computeQuantile(samples, 0.5)

/** The median with its 95% confidence interval, from the ranks alone, so no distribution is assumed. */
export function formatMedian(samples: readonly number[], digits: number, unit: string): string {
  const halfWidth = 0.98 / Math.sqrt(samples.length)
  const [low, middle, high] = [0.5 - halfWidth, 0.5, 0.5 + halfWidth].map((fraction) =>
    computeQuantile(samples, fraction).toFixed(digits),
  )
  return `${middle}${unit} (${samples.length > 1 ? `${low} to ${high}` : 'one round'})`
}

/** Runs every arm once per round. The order rotates, so that drift and going first favour none. */
export async function runInterleaved<Name extends string, Sample>(
  rounds: number,
  arms: Record<Name, () => Promise<Sample>>,
): Promise<Record<Name, Sample>[]> {
  const names = Object.keys(arms) as Name[]
  const results: Record<Name, Sample>[] = []
  for (let round = 0; round < rounds; round++) {
    const result = {} as Record<Name, Sample>
    const first = round % names.length
    for (const name of [...names.slice(first), ...names.slice(0, first)]) result[name] = await arms[name]()
    results.push(result)
  }
  return results
}
