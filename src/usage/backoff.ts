/** Returns the delay after `failureCount` earlier failures: it doubles from `firstMs` up to `maxMs`. */
export function getBackoffMs(failureCount: number, firstMs: number, maxMs: number): number {
  return Math.min(firstMs * 2 ** failureCount, maxMs)
}
