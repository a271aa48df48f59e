import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { expect, inject, it } from 'vitest'
import { callRead } from '../budget-harness.js'
import { COMMAND, createFixture, createResponse, runOnMock, startProcess, startTestMock } from '../harness.js'
import { createProject, HAS_NODE_22 } from './project.js'

const ADAPTER = '@agentclientprotocol/claude-agent-acp'

/** Acts as the editor for one prompt. Returns each `usedPercent` that the adapter pushed, and what it logged. */
async function promptOverAcp(
  directory: string,
  env = {},
  { responses = [createResponse(0.24)], wrapper = [], setUp = [] } = {},
) {
  const mock = await startTestMock(createFixture(responses))
  if (setUp.length > 0) expect((await runOnMock(mock, COMMAND, setUp)).code).toBe(0)
  const { child, ended } = startProcess(
    process.execPath,
    [...wrapper, join(directory, 'node_modules/.bin/claude-agent-acp')],
    {
      cwd: mock.home,
      env: { ...mock.env, ...env },
    },
  )
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]()
  const percents: number[] = []
  async function sendRequest(method: string, params: object) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: method, method, params })}\n`)
    for (;;) {
      const { value: line } = await lines.next()
      const message = JSON.parse(line)
      if (message.method === 'quota/status_update') {
        percents.push(...[...line.matchAll(/"usedPercent":([\d.]+)/g)].map(([, percent]) => Number(percent)))
      }
      if (message.id === method) return message.result ?? { error: message.error.message }
    }
  }

  await sendRequest('initialize', { protocolVersion: 1, clientCapabilities: { quota: {} } })
  const { sessionId } = await sendRequest('session/new', { cwd: mock.home, mcpServers: [] })
  const { stopReason, error } = await sendRequest('session/prompt', {
    sessionId,
    prompt: [{ type: 'text', text: 'Go on.' }],
  })
  child.stdin.end()
  const { stderr, code } = await ended
  const requestCount = mock.exchanges.filter(({ request }) => request === 'POST /v1/messages').length
  return { stopReason, error, percents, log: stderr, code, requestCount }
}

it.skipIf(!HAS_NODE_22)(
  'the unmodified ACP adapter is stopped by run and by enable, and reports usedPercent once its SDK is patched',
  async () => {
    const dependencies = { [ADAPTER]: '0.117.1', 'agent-sdk-rate-limits': inject('sources').tarball }
    const project = await createProject('npm 11', { 'package.json': { private: true, dependencies } })
    await project.sh('npm install')
    expect(await promptOverAcp(project.directory)).toMatchObject({ stopReason: 'end_turn', percents: [] })

    const responses = [0.8, 0.9, 0.95].map((utilization) => createResponse(utilization, callRead()))
    const wrapper = [COMMAND, 'run', 'work', '--max', '90', '--', process.execPath]
    expect(await promptOverAcp(project.directory, {}, { responses, wrapper })).toMatchObject({
      code: 75,
      requestCount: 2,
      error: expect.stringContaining('five_hour is at 90%'),
    })

    const setUp = ['enable', 'work', '--max', '90']
    expect(await promptOverAcp(project.directory, {}, { responses, setUp })).toMatchObject({
      requestCount: 2,
      error: expect.stringContaining('five_hour is at 90%'),
    })

    await project.sh('npx agent-sdk-rate-limits apply')
    expect(await promptOverAcp(project.directory)).toMatchObject({ stopReason: 'end_turn', percents: [24] })
    const quiet = await promptOverAcp(project.directory, { AGENT_SDK_RATE_LIMITS: 'no-snapshots' })
    expect(quiet.percents).toEqual([24])
    expect(quiet.log).not.toContain('rate_limits_snapshot')
  },
)
