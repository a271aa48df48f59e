import { beforeAll, describe, expect, it } from 'vitest'
import { findUnmetReason, isApplicable } from '../conformance/capabilities.js'
import { loadFixtures } from '../conformance/fixture/load.js'
import { listProblems } from '../conformance/report/content.js'
import { runSuite, type SuiteRun } from '../conformance/suite.js'
import { LATEST, useProject } from './harness.js'

// .ci/run takes the suite through the other routes and releases.
describe(`the suite on ${LATEST}, patched`, () => {
  const sdk = useProject(LATEST)
  let run: SuiteRun
  beforeAll(async () => {
    run = await runSuite({ ...sdk, route: 'patched' })
  })

  it.for(loadFixtures())('$name', ({ name, needs, without }, { skip }) => {
    skip(!isApplicable(LATEST, without) || findUnmetReason(LATEST, needs) !== undefined, 'meant for other releases')
    const checks = run.checks.filter(({ fixture }) => fixture === name)
    expect(
      listProblems({ ...run, checks })
        .map(({ title, detail }) => `${title}\n${detail}`)
        .join('\n\n'),
    ).toBe('')
    expect(checks.filter(({ status }) => status === 'pass')).not.toHaveLength(0)
  })
})
