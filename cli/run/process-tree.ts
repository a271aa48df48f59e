// The processes beneath `run`.
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import pidtree from 'pidtree'
import type { Environment } from '../../src/host/claude-config.js'

/** `env` and `args` are known only on Linux. */
export type Descendant = { pid: number; env?: Environment; args?: string[] }

export const HAS_PROC = existsSync('/proc/self/environ')

/** Returns an empty text for a process that has ended or is another user's. */
function readProcFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8')
  } catch {
    return ''
  }
}

const listPids = (): number[] => readdirSync('/proc').map(Number).filter(Boolean)

function describeProcess(pid: number): Descendant {
  const entries = readProcFile(pid, 'environ')
    .split('\0')
    .map((entry) => entry.split(/=(.*)/s, 2))
  return { pid, env: Object.fromEntries(entries), args: readProcFile(pid, 'cmdline').split('\0').slice(1) }
}

/** Create it before the command starts. On Linux an orphan still counts, if it was seen before or has `marker` in its environment. */
export class ProcessTree {
  readonly #marker: string
  /** Whether each known process is beneath this one. */
  #known = new Map<number, boolean>(HAS_PROC ? listPids().map((pid) => [pid, false]) : [])

  constructor(marker: string) {
    this.#marker = marker
  }

  async list(): Promise<Descendant[]> {
    if (!HAS_PROC) return (await pidtree(process.pid).catch(() => [])).map((pid) => ({ pid }))
    this.#known = new Map(listPids().map((pid) => [pid, this.#isBeneath(pid)]))
    return [...this.#known].flatMap(([pid, isBeneath]) => (isBeneath ? describeProcess(pid) : []))
  }

  #isBeneath(pid: number): boolean {
    const known = this.#known.get(pid)
    if (known !== undefined || !pid) return known === true
    const parentPid = Number(/^.*\) \S+ (\d+)/s.exec(readProcFile(pid, 'stat'))?.[1])
    const isBeneath =
      parentPid === process.pid || this.#isBeneath(parentPid) || readProcFile(pid, 'environ').includes(this.#marker)
    this.#known.set(pid, isBeneath)
    return isBeneath
  }
}
