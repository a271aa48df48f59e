export const HELP = `Usage: agent-sdk-rate-limits <command>

  run <account> [options] -- <command…>
                      Run a command with every Claude Code process beneath it under one budget.
      --max-run <percent>     The points that the whole command may use.
      --label <text>          The name under which its usage is added up.
      --when-unknown <what>   stop (default) or run, when usage cannot be known, as with an API key.

  usage [account]     Show plan usage: what is stored for an account or, without a name, one refresh for the current login.
      --refresh               Refresh first, and store the result under the name.
      --by-label              Show the estimated points per label.
      --watch                 Stay live.
      --oneline, --json       Print one line; print JSON.
      --status-line           Record Claude Code's statusLine JSON from standard input, and print one line.
      --list, --forget        List the stored accounts; delete this one's usage.

    Both take:
      --max <percent>         The limit: 80 for both windows, or seven_day=80. Repeatable.
      --max-ahead-of-pace <points>
                              How far usage may run ahead of even use of that limit.
      --allow-overage         Allow paid overage.
      --wait                  Wait for room instead of exiting with 75.
      --max-wait <duration>   The total wait, as in 90m or 7d. Default: 6h for run, unlimited for usage.
      --redis <url>           Use this Redis store, as AGENT_SDK_RATE_LIMITS_REDIS_URL does.

  apply               Patch every copy of the SDK in this project. Meant for "postinstall".
  revert              Restore every copy, byte for byte.
  status [--json]     Show each copy's version, patch and data source. Exits 1 unless all are patched and current.
  export [tool]       Write the patch and print the config for patch-package, pnpm, yarn, bun or npm.
      --sdk <directory>       For these four and conform: only this copy. Repeatable.

  conform [version…]  Run the suite on this project's SDK, or on releases ("latest", a version or a range) in a cache.
      --stock                 Leave the SDK unpatched, and compare with what each range is known to lack.
      --import                Go through the library's query() instead of a patch.
      --fixture <which>       A built-in name, a file or a directory. Repeatable.
      --format <format>       table (default), json, junit or markdown. --json is short for --format json.
      --no-cache              Delete each fetched release (up to 400 MB) after its run.

  mock <fixture>      Serve a fixture on loopback and print the environment that points a client at it.
      --port <port>           A free one by default.
      --json                  Print the environment as JSON.

  mod-path            Print the directory of the usage-events plugin.

Exit codes: 0 success, 1 a check or a patch failed, 2 usage error, 75 the budget is spent.
run exits as its command does, or with 75, or with 127 if the command is not found.`
