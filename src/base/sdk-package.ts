// Default imports: a named one could collide with the banner that consumers add when they bundle the SDK.
import nodeModule from 'node:module'
import nodePath from 'node:path'

export const SDK_NAME = '@anthropic-ai/claude-agent-sdk'
/** The directory that a patch adds to the SDK. The patch's entry files, beside it, start with the same name. */
export const ADDED_DIRECTORY = 'agent-sdk-rate-limits'

/** Resolves the SDK's name plus `suffix` from the file `anchor`. Throws if it is not found. */
export function resolveSdk(anchor: string, suffix = ''): string {
  return nodeModule.createRequire(anchor).resolve(SDK_NAME + suffix)
}

/** Returns the directory of the SDK that `anchor` would import. */
export function resolveSdkDirectory(anchor: string): string {
  const directory = nodePath.dirname(resolveSdk(anchor))
  // The patches of 0.1.0 keep their entry file in the added directory.
  return nodePath.basename(directory) === ADDED_DIRECTORY ? nodePath.dirname(directory) : directory
}
