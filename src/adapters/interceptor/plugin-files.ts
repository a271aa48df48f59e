import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import type { PluginConfig } from './protocol.js'

/** The bundle of plugin/register.ts, which the build inlines. */
declare const INTERCEPTOR_SOURCE: string

/** Contents by relative path. */
export type Files = Record<string, string | Buffer>

/** `hooks` are the plugin's command hooks. */
export function createPluginFiles(
  manifest: { name: string; version?: string },
  config: PluginConfig,
  hooks?: object,
): Files {
  return {
    '.claude-plugin/plugin.json': JSON.stringify(manifest),
    'hooks/hooks.json': JSON.stringify({ modules: ['./register.js'], hooks }),
    'hooks/register.js': `const CONFIG = ${JSON.stringify(config)};\n${INTERCEPTOR_SOURCE}`,
  }
}

export function writeFiles(directory: string, files: Files, mode = 0o600): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true, mode: 0o700 })
    writeFileSync(join(directory, path), content, { mode })
  }
}
