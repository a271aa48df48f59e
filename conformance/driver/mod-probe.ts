import { cpSync, readFileSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { MOD_PATH, PACKAGE_ROOT } from '../../src/base/package-root.js'

const PROBE = join(PACKAGE_ROOT, 'conformance/probe-mod')
const TIMEOUT_MS = 5000
/** Shortened after the first timeout, so that later steps do not each wait for the full time. */
const TIMEOUT_AFTER_SILENCE_MS = 250

type Plugin = { type: 'local'; path: string }

/** A copy in `directory`, since some CLIs write their type declarations into a plugin that they load. */
export function copyPlugin(source: string, directory: string): Plugin {
  const path = join(directory, basename(source))
  cpSync(source, path, { recursive: true })
  return { type: 'local', path }
}

/** On the stock SDK the probe mod is loaded without usage-events, to show whether the CLI raises the event itself. */
export function createProbePlugins(isStock: boolean, home: string): Plugin[] {
  const plugins = (isStock ? [PROBE] : [MOD_PATH, PROBE]).map((source) => copyPlugin(source, home))
  if (isStock) writeFileSync(join(home, basename(PROBE), '.claude-plugin/plugin.json'), '{ "name": "usage-probe" }')
  return plugins
}

export const createRequestProbe = (home: string): Plugin =>
  copyPlugin(join(PACKAGE_ROOT, 'conformance/request-probe-mod'), home)

/** Reads the events that a probe mod writes into the session's directory, as `<prefix>-<index>.json`. */
export class ModProbe<Event> {
  readonly #directory: string
  readonly #prefix: string
  #readCount = 0
  #timeoutMs = TIMEOUT_MS

  constructor(directory: string, prefix: string) {
    this.#prefix = prefix
    this.#directory = directory
  }

  /** The events since the last call. They come from another process, so it waits for `expected` of them. */
  async takeEvents(expected: number): Promise<Event[]> {
    const events: Event[] = []
    const deadline = Date.now() + this.#timeoutMs
    for (;;) {
      try {
        events.push(JSON.parse(readFileSync(join(this.#directory, `${this.#prefix}-${this.#readCount}.json`), 'utf8')))
        this.#readCount++
      } catch {
        if (Date.now() > deadline && this.#readCount === 0) this.#timeoutMs = TIMEOUT_AFTER_SILENCE_MS
        if (events.length >= expected || Date.now() > deadline) return events
        await sleep(10)
      }
    }
  }
}
