declare module 'patch-package/dist/patch/parse.js' {
  export type Effect = { type: string; path: string; hunk?: { parts: { lines: string[] }[] } | null }
  export function parsePatchFile(patch: string): Effect[]
}

declare module 'patch-package/dist/patch/apply.js' {
  import type { Effect } from 'patch-package/dist/patch/parse.js'

  export function executeEffects(effects: Effect[], options: { dryRun: boolean; cwd: string }): void
}
