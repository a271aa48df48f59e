import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, it } from 'vitest'
import { waitUntil } from '../account-harness.js'
import { COMMAND } from '../harness.js'
import { listChannels, RUN, startCommand, startPlan } from './harness.js'

/** Logs each signal, and exits once the file `stop` exists. */
const PROGRAM = `const log = (text) => fs.appendFileSync('log', text + ' ')
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGUSR1']) process.on(name, log)
setInterval(() => fs.existsSync('stop') && process.exit(), 20)
log('ready')`

/** Starts `run` as the leader of a process group. */
async function startGroup(wrapper: string[]) {
  const mock = await startPlan(0, [{}])
  const output = openSync(join(mock.home, 'output'), 'w')
  const [command, ...args] = [...wrapper, process.execPath, COMMAND, ...RUN, '--', process.execPath, '-e', PROGRAM]
  const child = spawn(command, args, {
    cwd: mock.home,
    env: mock.env,
    detached: true,
    stdio: ['ignore', wrapper.length > 0 ? output : 'pipe', output],
  })
  closeSync(output)
  const read = (name: string) => (existsSync(join(mock.home, name)) ? readFileSync(join(mock.home, name), 'utf8') : '')
  await waitUntil(() => read('log')).toBe('ready ')
  async function finish(...signals: [target: number, name: string][]) {
    for (const [target, name] of signals) {
      process.kill(target * child.pid, name)
      await sleep(300)
    }
    closeSync(openSync(join(mock.home, 'stop'), 'w'))
    const [code] = child.exitCode === null && !child.signalCode ? await once(child, 'exit') : [child.exitCode]
    return { code, log: read('log'), hasInspector: read('output').includes('Debugger') }
  }
  return finish
}

const [PROCESS, GROUP] = [1, -1]

it('each signal reaches the command once, sent to the process or to its group', async () => {
  const finish = await startGroup([])
  const result = await finish(
    [PROCESS, 'SIGINT'],
    [GROUP, 'SIGINT'],
    [GROUP, 'SIGTERM'],
    [PROCESS, 'SIGUSR1'],
    [PROCESS, 'SIGHUP'],
  )
  expect(result).toEqual({ code: 0, log: 'ready SIGINT SIGINT SIGTERM SIGUSR1 SIGHUP ', hasInspector: false })
})

it('nohup protects run and its command from a hang-up, and from nothing else', async () => {
  const finish = await startGroup(['nohup'])
  expect(await finish([GROUP, 'SIGHUP'], [PROCESS, 'SIGHUP'], [GROUP, 'SIGTERM'])).toMatchObject({
    code: 0,
    log: 'ready SIGTERM ',
  })
})

it.each(['SIGTERM', 'SIGINT', 'SIGHUP'])(
  'when %s ends the command, run ends likewise and removes its directory',
  async (signal) => {
    const mock = await startPlan(0, [{}])
    const { child, output, ended } = startCommand(mock, [...RUN, '--', 'sh', '-c', 'echo ready; exec sleep 60'])
    await waitUntil(() => output.stdout).toBe('ready\n')
    child.kill(signal)
    expect({ signal: (await ended).signal, channels: listChannels(mock) }).toEqual({ signal, channels: [] })
  },
)
