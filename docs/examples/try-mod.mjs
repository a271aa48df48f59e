// Runs a mod headless against the mock, with no account: node try-mod.mjs <the mod's directory>
import { readFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { query } from '@anthropic-ai/claude-agent-sdk'
import { modPath } from 'agent-sdk-rate-limits/mod'
import { startMock } from 'agent-sdk-rate-limits/testing'

const mock = await startMock('low-usage')
/** @type {import('@anthropic-ai/claude-agent-sdk').SdkPluginConfig[]} */
const plugins = [modPath, resolve(process.argv[2])].map((path) => ({ type: 'local', path }))
const env = { ...mock.env, CLAUDE_CODE_ENABLE_FUNCTION_HOOKS: '1' }
try {
  for await (const message of query({ prompt: 'Hi.', options: { env, cwd: mock.home, settingSources: [], plugins } })) {
    if (message.type === 'system' && message.subtype === 'init')
      console.log('loaded:', message.plugins.map(({ name }) => name).join(', '))
  }
  console.log(readFileSync(join(mock.home, 'countdown.txt'), 'utf8'))
} finally {
  await mock.close()
}
