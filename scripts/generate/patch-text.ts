import { posix } from 'node:path'
import { ADDED_DIRECTORY, SDK_NAME } from '../../src/base/sdk-package.js'
import { CHECKSUMS_FILE, type PatchRange } from '../../src/patching/catalog.js'
import { createChecksums } from '../../src/patching/checksums.js'
import { getEntryFile } from '../../src/patching/manifest.js'
import { joinModules } from './join-modules.js'
import { joinTypes } from './join-types.js'
import {
  createShadowCoreDeclarations,
  createShadowDeclarations,
  createShadowModule,
  OBSERVERS,
} from './shadow-files.js'

const OBSERVER_MODULES = { 'header tap': 'src/sdk/preload/observer.ts', 'CLI events': 'src/sdk/sources/cli-events.ts' }

/** By their paths in the SDK, in the order in which to read them. */
function createAddedFiles({ wraps: { sdk = [], core }, source }: PatchRange): Record<string, string> {
  const entries = {
    'src/sdk/entry-points.ts': ['wrapQuery', 'wrapWarmStart'],
    [OBSERVER_MODULES[source]]: [OBSERVERS[source]],
  }
  return {
    [getEntryFile('sdk', 'mjs')]: createShadowModule('sdk', sdk, source),
    ...(core && { [getEntryFile('core', 'mjs')]: createShadowModule('core', core, source) }),
    [`${ADDED_DIRECTORY}/runtime.mjs`]: joinModules(entries),
    ...(source === 'header tap' && {
      [`${ADDED_DIRECTORY}/preload.cjs`]: joinModules({ 'src/sdk/preload/script.ts': [] }),
    }),
    [getEntryFile('sdk', 'd.ts')]: createShadowDeclarations(sdk),
    ...(core && { [getEntryFile('core', 'd.ts')]: createShadowCoreDeclarations(core) }),
    [`${ADDED_DIRECTORY}/types.d.ts`]: joinTypes([
      'src/sdk/public-types.ts',
      'src/usage/types.ts',
      'src/usage/plan-types.ts',
    ]),
  }
}

function createFileDiff(path: string, text: string): string[] {
  const lines = text.trimEnd().split('\n')
  return [
    `diff --git a/${path} b/${path}`,
    'new file mode 100644',
    '--- /dev/null',
    `+++ b/${path}`,
    `@@ -0,0 +1,${lines.length} @@`,
    ...lines.map((line) => `+${line}`),
  ]
}

/** The hunk starts below the "version" line, so that one patch fits many releases. */
function createManifestDiff({ wraps }: PatchRange): string[] {
  const createFieldDiff = (indent: number, key: string, prefix: string, file: string, comma = ','): string[] => [
    `-${' '.repeat(indent)}"${key}": "${prefix}${file}"${comma}`,
    `+${' '.repeat(indent)}"${key}": "${prefix}${ADDED_DIRECTORY}.${file}"${comma}`,
  ]
  const lines = [
    ...createFieldDiff(2, 'main', '', 'sdk.mjs'),
    ...createFieldDiff(2, 'types', '', 'sdk.d.ts'),
    '   "exports": {',
    ...Object.keys(wraps).flatMap((entry) => [
      `     "${entry === 'sdk' ? '.' : `./${entry}`}": {`,
      ...createFieldDiff(6, 'types', './', `${entry}.d.ts`),
      ...createFieldDiff(6, 'default', './', `${entry}.mjs`, ''),
      '     },',
    ]),
  ]
  const span = `4,${lines.filter((line) => !line.startsWith('+')).length}`
  const head = ['diff --git a/package.json b/package.json', '--- a/package.json', '+++ b/package.json']
  return [...head, `@@ -${span} +${span} @@`, ...lines]
}

export function createPatchText(range: PatchRange): string {
  const files = createAddedFiles(range)
  const checksums = createChecksums(
    Object.fromEntries(Object.entries(files).map(([path, text]) => [posix.relative(ADDED_DIRECTORY, path), text])),
  )
  const withStamp = { ...files, [`${ADDED_DIRECTORY}/${CHECKSUMS_FILE}`]: `${JSON.stringify(checksums, null, 2)}\n` }
  return [
    `# For ${SDK_NAME} ${range.range}. Generated from src/ by agent-sdk-rate-limits; do not edit.`,
    `# Why: ${range.why}`,
    `# Retired by: ${range.retiredBy}`,
    // package.json goes last, so that a tool which stops halfway leaves an SDK that imports.
    ...Object.entries(withStamp).flatMap(([name, text]) => createFileDiff(name, text)),
    ...createManifestDiff(range),
    '',
  ].join('\n')
}
