import type { On } from './host.js'
import type { Usage } from './public-types.js'
import { Watcher } from './watcher.js'

/** A tool can start before its response has ended, which is when the engine updates its usage. */
const SLOW_TOOL_MS = 500

/** The plugin usage-events. Its event cannot be named `session.usage`, which is the engine's own query. */
export function register(on: On): void {
  let watcher: Watcher | undefined
  // Calling a noun's method runs every hook on it, so the method itself has nothing to do.
  const usage: Usage = { changed: async () => {} }

  on('engine.create', async (_$, event, next) => ({ ...(await next(event)), usage }))

  on('turn.start', async ($, event, next) => {
    watcher ??= new Watcher({
      now: () => $.clock.now(),
      after: (delayMs, callback) => $.clock.after(delayMs, callback),
      getUsage: () => $.session.usage(),
      raiseChange: (change) => $.usage.changed(change),
    })
    if (event.agentId === undefined) await watcher.beginTurn()
    return next(event)
  })

  // The engine drops a window at its reset, so one that rises and expires within a turn must be read during it.
  // A hook on turn.step would do that in one place, but every streamed chunk would then pass through this plugin.
  on('classic.PostToolBatch', async (_$, event, next) => {
    await watcher?.sampleUsage()
    return next(event)
  })

  on('tool.call', ($, event, next) => {
    const timer = $.clock.after(SLOW_TOOL_MS, () => void watcher?.sampleUsage())
    return next(event).finally(() => timer.cancel())
  })

  on('turn.complete', async (_$, event, next) => {
    await (event.agentId === undefined ? watcher?.endTurn() : watcher?.sampleUsage())
    return next(event)
  })

  on('command.run', async (_$, event, next) => {
    const result = await next(event)
    await watcher?.sampleUsage()
    return result
  })
}
