// Runs inside the CLI process. Of each API response it reports the status, the timing and the unified limit headers.
import { HEADER_LINE_TYPE, HEADER_PREFIX, type HeaderLine } from '../sources/header-line.js'

/** Tools, hooks and MCP servers inherit the environment and, when forked, the arguments. */
function removeOwnFlag(): void {
  const [flag] = process.env.BUN_OPTIONS?.match(/^--preload (\\.|\S)+preload\.cjs( |$)/s) ?? []
  if (flag === undefined) {
    const index = process.execArgv.findLastIndex((argument) => argument.endsWith('preload.cjs'))
    if (index > 0) process.execArgv.splice(index - 1, 2)
  } else if (flag.endsWith(' ')) process.env.BUN_OPTIONS = process.env.BUN_OPTIONS?.slice(flag.length)
  else delete process.env.BUN_OPTIONS
}

function reportResponse({ url, status, headers }: Response, startedAtMs: number): void {
  if (!/\/v1\/messages(\?|$)/.test(url)) return
  const line: HeaderLine = { type: HEADER_LINE_TYPE, status, startedAtMs, arrivedAtMs: Date.now(), headers: {} }
  headers.forEach((value, name) => {
    if (name.startsWith(HEADER_PREFIX)) line.headers[name.slice(HEADER_PREFIX.length)] = value
  })
  process.stdout.write(`${JSON.stringify(line)}\n`)
}

try {
  removeOwnFlag()
  globalThis.fetch = new Proxy(globalThis.fetch, {
    apply(fetch, receiver, parameters) {
      const startedAtMs = Date.now()
      const pending: Promise<Response> = Reflect.apply(fetch, receiver, parameters)
      pending.then((response) => reportResponse(response, startedAtMs)).catch(() => {})
      return pending
    },
  })
} catch {
  // Without the preload there is no usage, but the CLI must still start.
}
