import { constants } from 'node:os'
import { delimiter } from 'node:path'
import { AccountClient } from '../../src/account/client.js'
import { openSharedAccount } from '../../src/account/open.js'
import { InterceptorAdapter } from '../../src/adapters/interceptor/adapter.js'
import { openChannel } from '../../src/adapters/interceptor/channel.js'
import { WAIT_ENVIRONMENT } from '../../src/adapters/sdk-hooks/hook-options.js'
import { UsageError } from '../../src/base/errors.js'
import { createUnknownRefusal } from '../../src/budget/admission.js'
import { AdmissionController } from '../../src/budget/admission-controller.js'
import { createRunVariable, isInsideRun, listEnclosingRuns } from '../../src/budget/enclosing-runs.js'
import { EXIT_SPENT } from '../shared/budget-options.js'
import { openStore } from '../shared/store-options.js'
import { parseRunArguments, type RunArguments } from './arguments.js'
import { type ChildExit, runChild } from './child.js'
import { findUnsupportedReason } from './cli-check.js'
import { printNotice, Reporter } from './reporter.js'

const [EXIT_NOT_EXECUTABLE, EXIT_NOT_FOUND] = [126, 127]
const UNREACHABLE_REASON = "a session's plugin could not reach this process, which an organization's policy can forbid"

/** An interactive session shows this name. The CLI loads one plugin per name, so a nested `run` gets another. */
function getPluginName(): string {
  const depth = listEnclosingRuns(process.env).length
  return depth === 0 ? 'plan-budget' : `plan-budget-${depth + 1}`
}

async function runUnderBudget(
  { limits, label, command, commandArguments }: RunArguments,
  client: AccountClient,
): Promise<ChildExit> {
  const controller = new AdmissionController(client, {
    limits,
    label,
    hasResponseHeaders: true,
    isNested: isInsideRun(process.env, client.account),
  })
  const reporter = new Reporter(controller)
  client.changes.on('change', () => reporter.printWait())
  const refusal = await controller.waitForRoom({})
  if (refusal) {
    printNotice(refusal.message)
    return { code: EXIT_SPENT }
  }

  const adapter = new InterceptorAdapter(controller, client, {
    onConnect: (isInteractive) => reporter.recordSession(isInteractive),
    onRefusal: (requestRefusal) => reporter.recordRefusal(requestRefusal),
    describeWait: () => reporter.describeWait(),
  })
  const channel = openChannel('command', adapter.handleMessage, getPluginName())
  try {
    await channel.ready
    const CLAUDE_CODE_PLUGIN_DIRS = [channel.directory, process.env.CLAUDE_CODE_PLUGIN_DIRS]
      .filter(Boolean)
      .join(delimiter)
    const env = {
      ...process.env,
      ...(limits.whenSpent === 'wait' && WAIT_ENVIRONMENT),
      ...createRunVariable(process.env, client.account),
      CLAUDE_CODE_PLUGIN_DIRS,
    }
    const exit = await runChild(command, commandArguments, env)
    if (channel.wasUnreachable()) reporter.recordRefusal(createUnknownRefusal(UNREACHABLE_REASON))
    if (!('error' in exit)) reporter.printSummary()
    return reporter.hasRefused && !('signal' in exit) ? { code: EXIT_SPENT } : exit
  } finally {
    adapter.close()
    channel.close()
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
  const parsed = parseRunArguments(args)
  const reason = findUnsupportedReason(parsed.command, parsed.commandArguments)
  if (reason) throw new UsageError(`The budget cannot be enforced: ${reason}.`)
  const { store, close } = await openStore(parsed)
  const account = await openSharedAccount(parsed.name, { store })
  const client = new AccountClient(account)
  const exit = await runUnderBudget(parsed, client).finally(async () => {
    await client.close()
    await account.close()
    close()
  })
  return toExitCode(exit, parsed.command)
}
