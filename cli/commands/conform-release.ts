import type { Route } from '../../conformance/driver/sdk.js'
import { runSuite, type SuiteOptions, type SuiteRun } from '../../conformance/suite.js'
import { UserError } from '../../src/base/errors.js'
import { createPatchedSandbox, type FetchOptions, fetchRelease, type Sandbox } from '../../src/patching/releases.js'

/** Fetches a release and runs the suite on it. Fails if the release cannot be fetched or patched. */
export async function runRelease(
  version: string,
  route: Route,
  options: FetchOptions & SuiteOptions = {},
): Promise<SuiteRun> {
  let sandbox: Sandbox | undefined
  try {
    const release = await fetchRelease(version, options)
    sandbox = route === 'patched' ? await createPatchedSandbox(release) : undefined
    options.onProgress?.(`Testing ${version}, ${route}`)
    return await runSuite({ directory: (sandbox ?? release).directory, version, route }, options)
  } catch (error) {
    if (!(error instanceof UserError) || options.signal?.aborted) throw error
    return { version, sdk: route, ok: false, rules: [], checks: [], error: error.message }
  } finally {
    sandbox?.remove()
  }
}
