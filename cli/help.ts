// The help page of each command.
const LIMIT_OPTIONS = `  --max <percent>            The limit: 80 for both windows, or seven_day=80. Repeatable.
  --max-ahead-of-pace <points>
                             How far usage may run ahead of even use of that limit.
  --allow-overage            Allow paid overage.
  --wait                     Wait for room instead of stopping.
  --max-wait <duration>      The total wait, as in 90m or 7d.`
const BUDGET_OPTIONS = `${LIMIT_OPTIONS} Default: 6h.
  --max-run <points>         The points that one run may use.
  --when-unknown <what>      stop (default) or run, when usage cannot be known.
  --wrap-up                  Tell the model to finish before a stop.
                             Each has a --no- form, such as --no-max or --no-wait.`
const STORE_OPTION = '  --redis <url>              Use this Redis store, as AGENT_SDK_RATE_LIMITS_REDIS_URL does.'
const SDK_OPTION = '  --sdk <directory>          Only this copy of the SDK. Repeatable.'
const JSON_OPTION = '  --json                     Print JSON.'

type Page = { synopsis: string; summary: string; options?: string[]; notes?: string }

const PAGES: Record<string, Page> = {
  enable: {
    synopsis: '<account> [options]',
    summary: 'Keep every Claude Code session of this user under a budget.',
    options: [
      BUDGET_OPTIONS,
      "  --label <text>             Default: the name of each session's directory.",
      STORE_OPTION,
    ],
    notes: 'It saves the budget and installs the plugin plan-budget. Run it again to update both.',
  },
  disable: { synopsis: '', summary: 'Remove that plugin. The account and its budget stay.' },
  budget: {
    synopsis: '<account> [options]',
    summary: 'Show or change the saved budget, also for runs under way.',
    options: [BUDGET_OPTIONS, '  --clear                    Remove the saved budget.', JSON_OPTION, STORE_OPTION],
  },
  run: {
    synopsis: '<account> [options] -- <command…>',
    summary: 'Run a command with every session beneath it under one budget.',
    options: [BUDGET_OPTIONS, '  --label <text>             Default: the name of the working directory.', STORE_OPTION],
    notes: `An option replaces that field of the saved budget. It exits as the command does, or with 75 if the budget
stopped it, 1 if a session had no budget, and 126 or 127 if the command cannot be run.`,
  },
  runs: {
    synopsis: '<account> [options]',
    summary: 'List what ran, what it used and why it stopped.',
    options: [
      '  --since <duration>         Only runs that were live within this time, as in 12h.',
      '  --watch                    Stay live.',
      JSON_OPTION,
      STORE_OPTION,
    ],
  },
  usage: {
    synopsis: '[account] [options]',
    summary: "Show an account's stored usage, or refresh the current login's.",
    options: [
      `  --refresh                  Refresh first, and store the result under the name.
  --by-label                 Show the estimated points per label.
  --watch                    Stay live.
  --oneline                  Print one line.`,
      JSON_OPTION,
      `  --status-line              Record Claude Code's statusLine JSON from standard input, and print one line.
  --list                     List the stored accounts.
  --forget                   Delete this account's usage.
  --remove                   Delete this account, with its saved budget and runs.`,
      `${LIMIT_OPTIONS} Default: no limit.`,
      STORE_OPTION,
    ],
    notes: 'With a limit, it exits with 75 if that is spent, and with 1 if it cannot tell.',
  },
  apply: {
    synopsis: '[options]',
    summary: 'Patch every copy of the SDK in this project, as in "postinstall".',
    options: [SDK_OPTION],
  },
  revert: { synopsis: '[options]', summary: 'Restore every copy, byte for byte.', options: [SDK_OPTION] },
  status: {
    synopsis: '[options]',
    summary: "Show each copy's version, patch and data source.",
    options: [SDK_OPTION, JSON_OPTION],
    notes: 'It exits with 1 unless all are patched and current.',
  },
  export: {
    synopsis: '[tool] [options]',
    summary: 'Write the patch for patch-package, pnpm, yarn, bun or npm.',
    options: [SDK_OPTION],
  },
  conform: {
    synopsis: '[version…] [options]',
    summary: "Run the suite on this project's SDK, or on named releases.",
    options: [
      `  --stock                    Leave the SDK unpatched, and compare with what each range is known to lack.
  --import                   Go through the library's query() instead of a patch.
  --fixture <which>          A built-in name, a file or a directory. Repeatable.
  --format <format>          table (default), json, junit or markdown.
  --json                     Short for --format json.
  --no-cache                 Delete each fetched release (up to 400 MB) after its run.`,
      SDK_OPTION,
    ],
    notes: 'A version can also be a range or "latest".',
  },
  mock: {
    synopsis: '<fixture> [options]',
    summary: 'Serve a fixture on loopback, and print the environment for it.',
    options: ['  --port <port>              A free one by default.', JSON_OPTION],
  },
  'mod-path': { synopsis: '', summary: 'Print the directory of the usage-events plugin.' },
}

const OVERVIEW = `Usage: agent-sdk-rate-limits <command>

${Object.entries(PAGES)
  .map(([name, { summary }]) => `  ${name.padEnd(10)}${summary}`)
  .join('\n')}

"agent-sdk-rate-limits <command> --help" shows a command's options.
Exit codes: 0 success, 1 a check or a patch failed, 2 usage error, 75 the budget is spent.`

/** Returns the overview unless `command` is the name of one. */
export function getHelp(command = ''): string {
  if (!Object.hasOwn(PAGES, command)) return OVERVIEW
  const { synopsis, summary, options = [], notes = '' } = PAGES[command] as Page
  return [`Usage: agent-sdk-rate-limits ${command} ${synopsis}`.trim(), summary, options.join('\n'), notes]
    .filter(Boolean)
    .join('\n\n')
}
