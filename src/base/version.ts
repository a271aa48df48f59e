// Not semver's parser, which takes longer to load than the whole library. A test compares their results.
const VERSION = /^(\d+)\.(\d+)\.(\d+)(?=$|[-+])/

/** Strips a prerelease or build suffix. Returns undefined if `version` is invalid. */
export function parseRelease(version: string): string | undefined {
  return VERSION.exec(version)?.[0]
}

/** Whether `version` is `release` or a later one. */
export function isVersionAtLeast(version: string, release: string): boolean {
  const [parts, minimum] = [version, release].map((text) => VERSION.exec(text)?.slice(1).map(Number))
  if (!parts || !minimum) return false
  return (parts.map((part, index) => part - Number(minimum[index])).find((difference) => difference !== 0) ?? 0) >= 0
}
