// Finds the sessions beneath `run` that have no budget. Each Claude Code writes `sessions/<pid>.json` as it starts.
import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { isProcessAlive } from '../../src/base/process.js'
import { getConfigDirectory, readSettings } from '../../src/host/claude-config.js'
import { REFRESH_SESSION_PREFIX } from '../../src/host/run-events.js'
import { isTooOld } from '../shared/find-cli.js'
import { type Blocker, findLoadBlocker, findPluginBlocker } from './plugin-blockers.js'
import { type Descendant, HAS_PROC, type ProcessTree } from './process-tree.js'
import type { RunDirectory } from './run-directory.js'

export type Escape = Blocker & { pid: number; version: string }

/** `busySinceMs` is when the session was first seen in a turn without the plugin. */
type Suspect = { version: string; sessionId: string; busySinceMs: number; blocker: Blocker | undefined }

/**
 * A session is `busy` before its plugins have started, and another plugin's start can take seconds. So it gets long
 * unless there is a known reason why ours would not load.
 */
const GRACE_MS = { knownCause: 1000, unknownCause: 15_000 }
const UNKNOWN_BLOCKER = { cause: 'it did not load the plugin', fix: "Check your organization's policy on mods" }
const UNLOADED_BLOCKER = { cause: 'its plugin was unloaded', fix: 'Start it again' }

export class Supervisor {
  readonly #tree: ProcessTree
  readonly #directory: RunDirectory
  readonly #pluginDirectory: string
  readonly #startedAtMs = Date.now()
  readonly #hostPids = new Map<number, number>()
  readonly #suspects = new Map<number, Suspect>()
  readonly #reported = new Set<number>()
  #listing: { key: string; descendants: Descendant[] } = { key: '', descendants: [] }

  constructor(tree: ProcessTree, directory: RunDirectory, pluginDirectory: string) {
    this.#tree = tree
    this.#directory = directory
    this.#pluginDirectory = pluginDirectory
  }

  recordHost(pid: number, hostPid: number): void {
    this.#hostPids.set(pid, hostPid)
    this.#suspects.delete(pid)
  }

  /** Returns each session without a budget once, also one that has ended since the last call. */
  async findEscapes(): Promise<Escape[]> {
    const descendants = await this.#listDescendants()
    const busyPids = new Set(descendants.filter((descendant) => this.#inspect(descendant)).map(({ pid }) => pid))
    const escapes = [...this.#suspects].flatMap(([pid, { version, sessionId, busySinceMs, blocker }]): Escape[] => {
      const hadHost = this.#hostPids.has(pid)
      const graceMs = isTooOld(version) ? 0 : GRACE_MS[blocker ? 'knownCause' : 'unknownCause']
      if (busyPids.has(pid) && Date.now() - busySinceMs < graceMs) return []
      this.#suspects.delete(pid)
      // A host ends just before its session does.
      if (!busyPids.has(pid) && (hadHost || this.#directory.hasLoaded(sessionId))) return []
      this.#reported.add(pid)
      return [{ pid, version, ...(blocker ?? UNKNOWN_BLOCKER) }]
    })
    for (const pids of [this.#hostPids, this.#reported])
      for (const pid of pids.keys()) if (!isProcessAlive(pid)) pids.delete(pid)
    return escapes
  }

  /** Without /proc a listing starts a program, so it is repeated only when the set of sessions changes. */
  async #listDescendants(): Promise<Descendant[]> {
    if (HAS_PROC) return this.#tree.list()
    const directory = join(getConfigDirectory(process.env), 'sessions')
    const key = existsSync(directory) ? readdirSync(directory).join() : ''
    if (key !== this.#listing.key) this.#listing = { key, descendants: await this.#tree.list() }
    return this.#listing.descendants
  }

  /** Returns whether the process is a session that is in a turn without the plugin. */
  #inspect({ pid, env, args = [] }: Descendant): boolean {
    const hostPid = this.#hostPids.get(pid)
    if (this.#reported.has(pid) || (hostPid !== undefined && isProcessAlive(hostPid))) return false
    const file = join(getConfigDirectory(env ?? process.env), 'sessions', `${pid}.json`)
    const session = existsSync(file) ? readSettings(file) : {}
    const [version, sessionId] = [String(session.version), String(session.sessionId)]
    if (
      session.pid !== pid ||
      Number(session.startedAt) < this.#startedAtMs ||
      sessionId.startsWith(REFRESH_SESSION_PREFIX)
    )
      return false
    if (hostPid === undefined && this.#directory.hasLoaded(sessionId) && !isTooOld(version)) return false
    const launch = { args, env, cwd: String(session.cwd), version }
    // Old CLIs report no status.
    if (session.status !== 'busy' && !isTooOld(version)) return false
    if (!this.#suspects.has(pid)) {
      const blocker =
        hostPid === undefined
          ? (findPluginBlocker(launch) ?? findLoadBlocker(launch, this.#pluginDirectory))
          : UNLOADED_BLOCKER
      this.#suspects.set(pid, { version, sessionId, busySinceMs: Date.now(), blocker })
    }
    return true
  }
}
