import type { Engine } from './engine.js'

/**
 * Writes a file for this session into the directory of each `run` above it. An empty one says that the plugin has
 * loaded, before its host is up. Otherwise it has the reason why requests are refused without the host.
 */
export async function writeRunMarkers(engine: Engine, failureMessage = ''): Promise<void> {
  const { runs = [] }: { runs?: { directory: string }[] } = JSON.parse(
    (await engine.env.get('AGENT_SDK_RATE_LIMITS_SCOPES')) ?? '{}',
  )
  for (const { directory } of runs) {
    const name = `${failureMessage ? 'failed' : 'loaded'}-${await engine.session.id()}`
    if (await engine.fs.exists(directory)) await engine.fs.write(`${directory}/${name}`, failureMessage)
  }
}
