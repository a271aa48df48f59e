import { once } from 'node:events'
import { createInterruptSignal } from '../interrupt-signal.js'

const REDRAW_MS = 1000
const CLEAR_SCREEN = '\u001b[H\u001b[J'

export type WatchOptions = {
  isJson: boolean
  render(): string | Promise<string>
  /** Subscribes to changes. Without it, the output is compared once a second. */
  onChange?(listener: () => void): unknown
  /** Returns what must differ for piped output to be printed again. */
  getKey?(): string
}

/** Prints again at each change until an interrupt. A terminal is also redrawn every second, for its countdowns. */
export async function watchOutput({ isJson, render, onChange, getKey }: WatchOptions): Promise<void> {
  const [signal, clearsScreen] = [createInterruptSignal(), process.stdout.isTTY && !isJson]
  let lastKey: string | undefined
  const draw = async (): Promise<void> => {
    const text = await render()
    const key = getKey?.()
    if (clearsScreen || key === undefined || key !== lastKey) console.log(clearsScreen ? CLEAR_SCREEN + text : text)
    lastKey = key
  }
  // A store that fails for a moment is read again at the next tick.
  const redraw = (): void => void draw().catch(() => {})
  onChange?.(redraw)
  await draw()
  // This timer also keeps the process alive.
  const timer = setInterval(() => (clearsScreen || !onChange) && redraw(), REDRAW_MS)
  process.stdout.on('error', () => process.exit(0))
  if (!signal.aborted) await once(signal, 'abort')
  clearInterval(timer)
}
