import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import ts from 'typescript'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import { ADDED_DIRECTORY, SDK_NAME } from '../../src/base/sdk-package.js'
import type { PatchRange } from '../../src/patching/catalog.js'

const OPTIONS: ts.CompilerOptions = {
  strict: true,
  noEmit: true,
  checkJs: true,
  target: ts.ScriptTarget.ESNext,
  lib: ['lib.esnext.d.ts'],
  module: ts.ModuleKind.NodeNext,
  typeRoots: [join(PACKAGE_ROOT, 'node_modules/@types')],
  types: ['node'],
  resolveJsonModule: true,
}

const START_CALLS = {
  query: "sdk.query({ prompt: 'hi', options })",
  startup: "(await sdk.startup({ options })).query('hi')",
  prewarm: "(await sdk.prewarm({ options })).claim({ prompt: 'hi', options: { cwd: '.' } })",
}

/** Each expected error proves that the type beside it has not decayed to `any`. */
function createConsumerSource(specifier: string, functions: (keyof typeof START_CALLS)[]): string {
  return `import * as sdk from '${specifier}'
const options: sdk.Options = { maxTurns: 1, rateLimits: { snapshots: true, modelWindows: true } }
// @ts-expect-error
const invalid: sdk.Options = { rateLimits: { snapshots: 'yes' } }
sdk.tool
${functions
  .map(
    (name) => `{
  const q = ${START_CALLS[name]}
  const named: sdk.Query = q
  await q.interrupt()
  q.sessionUsage.onChange(({ plan, previous }) => plan.state === 'blocked' && plan.resumesAt.length + plan.windows.length)
  // @ts-expect-error
  q.sessionUsage.current().plan.resumesAt
  for await (const message of q) {
    const member: sdk.SDKMessage = message
    switch (message.type) {
      case 'rate_limit_event': {
        const fraction: number | undefined = message.rate_limit_info.buckets?.five_hour?.utilization
        // @ts-expect-error
        const text: string | undefined = message.rate_limit_info.buckets?.seven_day_new?.resetsAt
        const status: 'allowed' | 'allowed_warning' | 'rejected' = message.rate_limit_info.status
        break
      }
      case 'rate_limits_snapshot': {
        const percent: number | undefined = message.rate_limits.seven_day?.used_percentage
        // @ts-expect-error
        message.rate_limit_info
        break
      }
      case 'result': {
        const cost: number = message.total_cost_usd
      }
    }
  }
}`,
  )
  .join('\n')}
`
}

const OUR_DECLARATIONS = new RegExp(`(${SDK_NAME}|node_modules)/${ADDED_DIRECTORY}[./](?!node_modules)`)
const parsed = new Map<string, ts.SourceFile | undefined>()

/** Errors in these files and in our declarations, a patch's or the library's. The SDK's own are left out: 0.2.112's do not compile. */
export function listTypeErrors(files: string[], resolution: 'NodeNext' | 'Bundler' = 'NodeNext'): string[] {
  const options = resolution === 'Bundler' ? { ...OPTIONS, module: ts.ModuleKind.Preserve } : OPTIONS
  const host = ts.createCompilerHost(options)
  const { getSourceFile } = host
  // Parsing the standard library and the peer packages is most of the work, and they do not change.
  host.getSourceFile = (file, ...rest) => {
    if (!file.startsWith(join(PACKAGE_ROOT, 'node_modules'))) return getSourceFile(file, ...rest)
    if (!parsed.has(file)) parsed.set(file, getSourceFile(file, ...rest))
    return parsed.get(file)
  }
  const program = ts.createProgram(files, options, host)
  return program
    .getSourceFiles()
    .filter(({ fileName }) => files.includes(fileName) || OUR_DECLARATIONS.test(fileName))
    .flatMap((file) => [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)])
    .map((diagnostic) => ts.formatDiagnostic(diagnostic, host))
}

/** Type-checks a consumer of every wrapped function, in a project that has the SDK. */
export function listConsumerTypeErrors(project: string, { wraps }: PatchRange): string[] {
  const files = Object.entries(wraps).map(([entry, functions]) => {
    const file = join(project, `consumer-${entry}.mts`)
    writeFileSync(file, createConsumerSource(entry === 'sdk' ? SDK_NAME : `${SDK_NAME}/${entry}`, functions))
    return file
  })
  return listTypeErrors(files)
}

/** A few releases use types that they do not declare, which makes their own `SDKMessage` `any`. */
export function isMessageTypeAny(project: string): boolean {
  const file = join(project, 'is-any.mts')
  writeFileSync(file, `import type { SDKMessage } from '${SDK_NAME}'\nconst value: symbol = {} as SDKMessage\n`)
  return listTypeErrors([file]).length === 0
}
