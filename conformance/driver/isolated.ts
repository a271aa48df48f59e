import { type ChildProcess, fork } from 'node:child_process'
import { on } from 'node:events'
import { mkdtempSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { UserError } from '../../src/base/errors.js'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import { createBareEnvironment } from '../mock/environment.js'
import type { Replay } from './recording.js'
import type { Finished, Job } from './worker.js'

const WORKER = join(PACKAGE_ROOT, 'dist/tools/worker.js')
const GRACE_MS = 1000

function signalGroup({ pid }: ChildProcess, signal: NodeJS.Signals | 0): boolean {
  try {
    return pid !== undefined && process.kill(process.platform === 'win32' ? pid : -pid, signal)
  } catch {
    return false
  }
}

/** Sends SIGTERM first, on which a CLI also ends the tools that run in their own process groups. */
async function endGroup(worker: ChildProcess): Promise<void> {
  signalGroup(worker, 'SIGTERM')
  const deadline = Date.now() + GRACE_MS
  while (signalGroup(worker, 0) && Date.now() < deadline) await sleep(10)
  signalGroup(worker, 'SIGKILL')
}

async function collectReplays(worker: ChildProcess, job: Job, signal?: AbortSignal): Promise<Replay[]> {
  let stderr = ''
  worker.stderr?.on('data', (chunk) => {
    stderr = (stderr + chunk).slice(-4000)
  })
  worker.on('close', () => worker.emit('error', new UserError(`The run of SDK ${job.sdk.version} crashed:\n${stderr}`)))
  worker.on('error', () => {})
  worker.send(job)

  const replays: Replay[] = []
  let left = job.fixtures.length
  for await (const [finished] of on(worker, 'message', { signal })) {
    const { index, replay }: Finished = finished
    replays[index] = replay
    if (--left === 0) break
  }
  return replays
}

/** Replays fixtures in a process group with a home and an environment of its own, and removes both afterwards. */
export async function replayIsolated(job: Job, signal?: AbortSignal): Promise<Replay[]> {
  signal?.throwIfAborted()
  if (job.fixtures.length === 0) return []
  const home = mkdtempSync(join(tmpdir(), 'rate-limits-run-'))
  const worker = fork(WORKER, {
    cwd: home,
    env: createBareEnvironment(home),
    execArgv: ['--no-warnings'],
    detached: process.platform !== 'win32',
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  })
  try {
    return await collectReplays(worker, job, signal)
  } finally {
    await endGroup(worker)
    await rm(home, { recursive: true, force: true, maxRetries: 10 })
  }
}
