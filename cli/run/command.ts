import { constants } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { AccountClient } from '../../src/account/client.js'
import { createId } from '../../src/account/lease.js'
import { removeTally } from '../../src/account/run-tally.js'
import type { SharedAccount } from '../../src/account/shared-account.js'
import { isProcessAlive, sendSignal } from '../../src/base/process.js'
import { formatLocalTime } from '../../src/base/time-format.js'
import { AdmissionController } from '../../src/budget/admission-controller.js'
import { mergeBudgets } from '../../src/budget/effective-budget.js'
import { RunRecorder } from '../../src/budget/run-recorder.js'
import { readStoredLogin } from '../../src/host/claude-config.js'
import { createLazyRefresh } from '../../src/host/lazy-refresh.js'
import type { CommandStore } from '../../src/host/store-types.js'
import { EXIT_SPENT, requireConsistentBudget } from '../shared/budget-options.js'
import { toStoreReference } from '../shared/session-plugin.js'
import { printNotice, readAccountText, withAccount, withStore } from '../shared/store-options.js'
import { parseRunArguments, type RunArguments } from './arguments.js'
import { type Child, type ChildExit, startChild } from './child.js'
import { getPluginsDirectory, inspectCommand, prepareLaunch, type Target } from './launch.js'
import { ProcessTree } from './process-tree.js'
import { Reporter } from './reporter.js'
import { RunDirectory } from './run-directory.js'
import { Supervisor } from './supervisor.js'

const [EXIT_ESCAPED, EXIT_NOT_EXECUTABLE, EXIT_NOT_FOUND] = [1, 126, 127]
/** A session's file appears 100 to 350 ms before its first request. */
const POLL_MS = 100
const KILL_DELAY_MS = 1500

type Supervision = {
  child: Child
  tree: ProcessTree
  directory: RunDirectory
  supervisor: Supervisor
  reporter: Reporter
}

/** Ends everything beneath `run`, as `timeout` does. */
async function endCommand({ child, tree }: Supervision): Promise<void> {
  const signalAll = async (signal: NodeJS.Signals): Promise<number[]> => {
    const pids = [child.pid ?? [], (await tree.list()).map(({ pid }) => pid)].flat()
    for (const pid of new Set(pids)) sendSignal(pid, signal)
    return pids
  }
  const [pids, deadlineMs] = [await signalAll('SIGTERM'), performance.now() + KILL_DELAY_MS]
  while (pids.some(isProcessAlive) && performance.now() < deadlineMs) await sleep(POLL_MS / 5)
  await signalAll('SIGKILL')
  await child.exit
}

/** Resolves with how `run` should end. `allowsEscapes` is asked each time, because the saved budget can change. */
async function supervise(supervision: Supervision, allowsEscapes: () => boolean): Promise<ChildExit> {
  const { child, directory, supervisor, reporter } = supervision
  for (;;) {
    const timer = new AbortController()
    const exit = await Promise.race([child.exit, sleep(POLL_MS, undefined, timer).catch(() => undefined)])
    timer.abort()
    for (const event of directory.takeEvents()) {
      if (event.type === 'connected') supervisor.recordHost(event.pid, event.hostPid)
      reporter.record(event, event.pid)
    }
    for (const { sessionId, message } of directory.takeFailures())
      reporter.record({ type: 'stopped', state: { state: 'unknown' }, message }, sessionId)
    // A session that a signal ends as it starts has not loaded the plugin either.
    const escapes = (await supervisor.findEscapes()).filter(
      ({ pid }) => isProcessAlive(pid) || !child.hasReceivedSignal(),
    )
    for (const { version, cause, fix } of escapes) {
      const message = `A session of Claude Code ${version} has no budget: ${cause}. ${fix}.`
      if (allowsEscapes()) reporter.print(message)
      else
        reporter.record({
          type: 'stopped',
          state: { state: 'unknown' },
          message: `${message} The command was ended; --when-unknown run would let it go on.`,
        })
    }
    const hasEscaped = escapes.length > 0 && !allowsEscapes()
    if (!hasEscaped && exit) return exit
    if (!hasEscaped && !reporter.isLooping) continue
    if (!hasEscaped) reporter.print('Three sessions in a row were refused, so the command was ended.')
    await endCommand(supervision)
    return { code: hasEscaped ? EXIT_ESCAPED : EXIT_SPENT, isEnded: true }
  }
}

async function runUnderBudget(
  parsed: RunArguments,
  target: Target,
  account: SharedAccount,
  { location }: CommandStore,
): Promise<ChildExit> {
  const [{ name, budget, label }, { cli }] = [parsed, target]
  requireConsistentBudget(mergeBudgets(account.savedBudget.state.budget, budget), budget)
  const [id, client] = [createId(), new AccountClient(account)]
  const recorder = new RunRecorder(account, id, label, () => controller.costs.getRunUsage())
  const reporter = new Reporter(recorder, label)
  const controller: AdmissionController = new AdmissionController(client, {
    budget,
    sharedRunId: id,
    hasResponseHeaders: true,
    formatTime: formatLocalTime,
    onEvent: (event) => reporter.record(event),
    refresh: createLazyRefresh(client, cli),
  })
  let directory: RunDirectory | undefined
  try {
    if (cli) client.identifyLogin(readStoredLogin(process.env))
    // A session refreshes by itself, and a command may start none.
    if (controller.findRefusal({}) && (await controller.waitForRoom({}))) return { code: EXIT_SPENT }
    directory = new RunDirectory()
    const store = toStoreReference(location, getPluginsDirectory())
    const scope = {
      id,
      pid: process.pid,
      directory: directory.path,
      account: name,
      store,
      cli,
      budget,
      label,
      isInTool: Boolean(process.env.CLAUDECODE),
    }
    const { pluginDirectory, env, args } = prepareLaunch(parsed, target, scope, controller.limits?.whenSpent === 'wait')
    const tree = new ProcessTree(id)
    const supervisor = new Supervisor(tree, directory, pluginDirectory)
    const child = startChild(parsed.command, args, env)
    const exit = await supervise(
      { child, tree, directory, supervisor, reporter },
      () => controller.limits?.whenUnknown === 'run',
    )
    if ('error' in exit || 'isEnded' in exit) return exit
    reporter.printSummary()
    return recorder.stop && !('signal' in exit) ? { code: EXIT_SPENT } : exit
  } finally {
    directory?.close()
    await client.sync()
    await recorder.end()
    // A session that outlives the command still counts toward its limit.
    if (controller.limits?.maxRunPercent.size === 0 && removeTally(client.record, id) !== client.record)
      client.update((record) => removeTally(record, id))
    await client.close()
  }
}

function toExitCode(exit: ChildExit, command: string): number {
  if ('code' in exit) return exit.code
  if ('error' in exit) {
    const isMissing = exit.error.code === 'ENOENT'
    printNotice(`${command}: ${isMissing ? 'command not found' : `cannot be run (${exit.error.code})`}`)
    return isMissing ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE
  }
  // Ends this process as the command ended. Node ignores or uses some signals, so there is also the shell's code.
  if (exit.signal !== 'SIGUSR1') process.kill(process.pid, exit.signal)
  return 128 + constants.signals[exit.signal]
}

export async function runRunCommand(args: string[]): Promise<number> {
  // Without a listener, this signal opens Node's inspector.
  if (process.platform !== 'win32') process.on('SIGUSR1', () => {})
  const parsed = parseRunArguments(args)
  const target = inspectCommand(parsed)
  const exit = await withStore(parsed, async (commandStore) => {
    if ((await readAccountText(commandStore, parsed.name, true)) === undefined)
      requireConsistentBudget(parsed.budget, parsed.budget)
    return withAccount(commandStore, parsed.name, (account) => runUnderBudget(parsed, target, account, commandStore))
  })
  return toExitCode(exit, parsed.command)
}
