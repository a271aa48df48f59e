// The private directory in which the sessions beneath `run` report to it.
import {
  closeSync,
  existsSync,
  fstatSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  rmSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { EVENTS_FILE_NAME, type SessionEvent } from '../../src/host/run-events.js'

export class RunDirectory {
  readonly path = mkdtempSync(resolve(tmpdir(), 'agent-sdk-rate-limits-'))
  #descriptor = this.#openEvents()
  #remainder = Buffer.alloc(0)

  /** Returns the events since the last call. It restores the directory if a cleaner has removed it. */
  takeEvents(): SessionEvent[] {
    const chunks = [this.#remainder]
    for (let chunk = Buffer.allocUnsafe(4096), length = 1; length > 0; chunk = Buffer.allocUnsafe(4096)) {
      length = readSync(this.#descriptor, chunk)
      chunks.push(chunk.subarray(0, length))
    }
    if (fstatSync(this.#descriptor).nlink === 0) {
      closeSync(this.#descriptor)
      this.#descriptor = this.#openEvents()
    }
    const bytes = Buffer.concat(chunks)
    const end = bytes.lastIndexOf('\n') + 1
    this.#remainder = bytes.subarray(end)
    return bytes.toString('utf8', 0, end).split('\n').flatMap(parseEvent)
  }

  /** Whether the plugin has loaded in that session. Its host may still be starting. */
  hasLoaded(sessionId: string): boolean {
    return existsSync(join(this.path, `loaded-${sessionId}`))
  }

  /** Returns why each session whose plugin could not reach its host refused a request, once. */
  takeFailures(): { sessionId: string; message: string }[] {
    return readdirSync(this.path).flatMap((name) => {
      const message = name.startsWith('failed-') && readFileSync(join(this.path, name), 'utf8')
      if (message) rmSync(join(this.path, name))
      return message ? { sessionId: name, message } : []
    })
  }

  close(): void {
    closeSync(this.#descriptor)
    rmSync(this.path, { recursive: true, force: true, maxRetries: 3 })
  }

  #openEvents(): number {
    mkdirSync(this.path, { recursive: true, mode: 0o700 })
    return openSync(join(this.path, EVENTS_FILE_NAME), 'a+', 0o600)
  }
}

/** A full disk can leave half a line. */
function parseEvent(line: string): SessionEvent[] {
  try {
    return line ? [JSON.parse(line)] : []
  } catch {
    return []
  }
}
