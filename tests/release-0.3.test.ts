// What users of 0.3.0 have: its accounts, and its processes, which may still be running.
import { execFileSync } from 'node:child_process'
import { symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { build } from 'esbuild'
import { expect, it } from 'vitest'
import { fileStore } from '../src/account/stores/file.js'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { openClient } from './account-harness.js'
import { createTemporaryDirectory, runProcess } from './harness.js'

const RELEASED = '667ed29'
const PROGRAM = `import { AccountClient } from './src/account/client.js'
  import { openSharedAccount } from './src/account/open.js'
  import { AdmissionController } from './src/budget/admission-controller.js'
  import { parseBudget } from './src/usage/parse-budget.js'
  const account = await openSharedAccount('work')
  const [client, resetsAt] = [new AccountClient(account), Math.floor(Date.now() / 1000) + 18_000]
  await account.forget()
  for (let index = 0; index < 30; index++) {
    await new Promise((resolve) => setTimeout(resolve, 5))
    const options = { limits: parseBudget({}), label: index % 3 ? 'large' : 'small', hasResponseHeaders: true }
    const admission = await new AdmissionController(client, options).acquire({ model: 'claude-sonnet-4-5', promptTokens: 1000 })
    const readings = [{ kind: 'five_hour', utilization: (20 + index) / 100, resetsAt }]
    admission.report({ readings }, { startedAtMs: Date.now(), arrivedAtMs: Date.now() })
    admission.settle({ costUsd: 0.25 })
  }
  await account.close()
  console.log(JSON.stringify({ usage: account.current(), byLabel: account.getUsageByLabel() }))`

/** Runs a process of 0.3.0 that forgets the account, makes labelled requests, and returns what it then shows. */
async function runOldProcess(directory: string) {
  const source = createTemporaryDirectory()
  const archive = execFileSync('git', ['archive', RELEASED, 'src'], { cwd: PACKAGE_ROOT, maxBuffer: 1e8 })
  execFileSync('tar', ['-x', '-C', source], { input: archive })
  symlinkSync(join(PACKAGE_ROOT, 'node_modules'), join(source, 'node_modules'))
  const [entry, outfile] = [join(source, 'process.ts'), join(source, 'process.mjs')]
  writeFileSync(entry, PROGRAM)
  await build({ entryPoints: [entry], outfile, bundle: true, packages: 'external', platform: 'node', format: 'esm' })
  const env = { AGENT_SDK_RATE_LIMITS_HOME: directory }
  const { stdout, stderr } = await runProcess(process.execPath, [outfile], { cwd: source, env })
  expect(stderr).toBe('')
  return JSON.parse(stdout)
}

it('its account opens with its readings and labels, also once it is stored in the new form', async () => {
  const directory = createTemporaryDirectory()
  const { usage, byLabel } = await runOldProcess(directory)
  const { large, small } = byLabel.five_hour.labels
  const expected = {
    labels: { large: expect.closeTo(large, 0), small: expect.closeTo(small, 0) },
    unattributed: expect.closeTo(byLabel.five_hour.unattributed, 0),
  }
  expect(small).toBeGreaterThan(9)
  const { account } = await openClient(fileStore(directory))
  expect([account.current(), account.getUsageByLabel().five_hour]).toEqual([usage, expected])
  await account.saveBudget({ maxPercent: 90 })
  expect(JSON.parse(await fileStore(directory).read('work'))).not.toHaveProperty('ledger')
  expect((await openClient(fileStore(directory))).account.getUsageByLabel().five_hour).toEqual(expected)
})

it('one of its processes does not erase a saved budget', async () => {
  const directory = createTemporaryDirectory()
  await (await openClient(fileStore(directory))).account.saveBudget({ maxPercent: 40 })
  await runOldProcess(directory)
  expect((await openClient(fileStore(directory))).account.getSavedBudget()).toEqual({ maxPercent: 40 })
})
