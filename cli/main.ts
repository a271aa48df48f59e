import { UsageError } from '../src/base/errors.js'
import { redactUrls } from '../src/base/text.js'

type Command = (args: string[]) => number | Promise<number>

/** The commands that are in other bundles: `apply` runs at every install and should not pay for the mock. */
type Tools = {
  patching: typeof import('./commands/patching.js')
  export: typeof import('./commands/export.js')
  conform: typeof import('./commands/conform.js')
  mock: typeof import('./commands/mock.js')
  'mod-path': typeof import('./commands/mod-path.js')
}
type ImportTool = <Name extends keyof Tools>(name: Name) => Promise<Tools[Name]>

const COMMANDS = new Map<string, (importTool: ImportTool) => Promise<Command>>([
  ['apply', async (importTool) => (await importTool('patching')).runApplyCommand],
  ['revert', async (importTool) => (await importTool('patching')).runRevertCommand],
  ['status', async (importTool) => (await importTool('patching')).runStatusCommand],
  ['export', async (importTool) => (await importTool('export')).runExportCommand],
  ['conform', async (importTool) => (await importTool('conform')).runConformCommand],
  ['mock', async (importTool) => (await importTool('mock')).runMockCommand],
  ['mod-path', async (importTool) => (await importTool('mod-path')).runModPathCommand],
  ['usage', async () => (await import('./usage/command.js')).runUsageCommand],
  ['run', async () => (await import('./run/command.js')).runRunCommand],
  ['enable', async () => (await import('./account/enable.js')).runEnableCommand],
  ['disable', async () => (await import('./account/enable.js')).runDisableCommand],
  ['budget', async () => (await import('./account/budget.js')).runBudgetCommand],
  ['runs', async () => (await import('./account/runs.js')).runRunsCommand],
])

const loadHelp = async (command?: string): Promise<string> => (await import('./help.js')).getHelp(command)

async function main([name, ...args]: string[], importTool: ImportTool): Promise<number> {
  // The streams of `run` belong to its command. Elsewhere, a reader that has gone is no error.
  if (name !== 'run') {
    process.stdout.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EPIPE') throw error
    })
  }
  const ownArguments = args.includes('--') ? args.slice(0, args.indexOf('--')) : args
  if (name === 'help' || [name, ...ownArguments].some((argument) => argument === '--help' || argument === '-h')) {
    console.log(await loadHelp(name === 'help' ? args[0] : name))
    return 0
  }
  if (name === '--version') {
    console.log((await import('../package.json', { with: { type: 'json' } })).default.version)
    return 0
  }
  const load = COMMANDS.get(name ?? '')
  if (!load)
    throw new UsageError(`${name ? `There is no command "${name}".` : 'Name a command.'}\n\n${await loadHelp()}`)
  return (await load(importTool))(args)
}

export async function runCli(importTool: ImportTool): Promise<void> {
  try {
    process.exitCode = await main(process.argv.slice(2), importTool)
  } catch (error) {
    if (!(error instanceof Error)) throw error
    // By name, because the suite's commands are in another bundle, with their own copy of each class.
    const isOptionError = 'code' in error && String(error.code).startsWith('ERR_PARSE_ARGS')
    const isUsageError = error.name === 'UsageError' || isOptionError
    if (!(isUsageError || error.name === 'UserError' || 'syscall' in error)) throw error
    const message = isOptionError
      ? (await import('./option-error.js')).describeOptionError(error, String(process.argv[2]))
      : error.message
    console.error(`agent-sdk-rate-limits: ${redactUrls(message)}`)
    process.exitCode = isUsageError ? 2 : 1
  }
}
