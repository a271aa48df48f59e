// Writes dist/. Every dependency is bundled, so that installing this package installs nothing else.
import { createHash } from 'node:crypto'
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { type BuildOptions, build } from 'esbuild'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { SDK_NAME } from '../src/base/sdk-package.js'
import { joinModules } from './generate/join-modules.js'
import { createBundleOptions } from './lib/bundle-options.js'
import { writeDeclarations } from './lib/declarations.js'

const DIST = join(PACKAGE_ROOT, 'dist')

/** The tools are mostly other packages' code, and most of the package's size. Names are kept, for stack traces. */
const COMPACT: BuildOptions = { minifyWhitespace: true, minifySyntax: true, lineLimit: 200 }

function createSplitOptions(chunkName: string, entryPoints: Record<string, string>): BuildOptions {
  return { ...createBundleOptions(entryPoints, join(DIST, 'tools')), ...COMPACT, chunkNames: `${chunkName}-[hash]` }
}

/** For programs whose start-up time matters. One CommonJS file starts sooner than modules do. */
function createScriptOptions(entryPoints: Record<string, string>, define: Record<string, string> = {}): BuildOptions {
  const options = createBundleOptions(entryPoints, DIST)
  return {
    ...options,
    ...COMPACT,
    splitting: false,
    format: 'cjs',
    outExtension: { '.js': '.cjs' },
    banner: {},
    // createRequire takes a path as well as a URL.
    define: { ...options.define, 'import.meta.url': '__filename', ...define },
  }
}

/** Bundles that share no file, so that neither the library nor a quick command loads any of the suite. */
const BUNDLES: BuildOptions[] = [
  createBundleOptions(
    {
      index: 'src/library/index.ts',
      account: 'src/account/index.ts',
      redis: 'src/account/stores/redis.ts',
      mod: 'src/mod/index.ts',
      'create-library': 'src/library/create-library.ts',
    },
    join(DIST, 'library'),
  ),
  // The host needs nothing beside it, because it is copied into the plugin.
  createScriptOptions({ main: 'cli/main.ts', host: 'src/host/main.ts' }),
  createSplitOptions('chunk', {
    'commands/patching': 'cli/commands/patching.ts',
    'commands/export': 'cli/commands/export.ts',
    'commands/mod-path': 'cli/commands/mod-path.ts',
    'import-probe': 'src/patching/import-probe.ts',
  }),
  // The largest bundle. `keepNames` restores the names of its functions and classes.
  {
    ...createSplitOptions('suite', {
      'commands/conform': 'cli/commands/conform.ts',
      'commands/mock': 'cli/commands/mock.ts',
      testing: 'conformance/testing.ts',
      worker: 'conformance/driver/worker.ts',
    }),
    minifyIdentifiers: true,
    keepNames: true,
  },
]
const TYPED_ENTRIES = [
  'conformance/testing.ts',
  'src/mod/index.ts',
  'src/library/index.ts',
  'src/account/stores/redis.ts',
]

function readLicenseNotice(directory: string): string {
  const { name, version, license } = JSON.parse(readFileSync(join(PACKAGE_ROOT, directory, 'package.json'), 'utf8'))
  const files = readdirSync(join(PACKAGE_ROOT, directory)).filter((file) =>
    /^(licen[sc]e|notice|copyright)/i.test(file),
  )
  const texts = files.map((file) => readFileSync(join(PACKAGE_ROOT, directory, file), 'utf8').trim())
  return [`==== ${name} ${version} (${license})`, ...texts].join('\n\n')
}

/** Returns the directories of the packages that it contains. */
async function writeBundle(options: BuildOptions): Promise<string[]> {
  const { metafile } = await build({ ...options, metafile: true })
  return Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [])
}

rmSync(DIST, { recursive: true, force: true })
const bundled = await Promise.all(BUNDLES.map((options) => writeBundle({ ...options, external: [SDK_NAME] })))
writeFileSync(join(DIST, 'preload.cjs'), joinModules({ 'src/sdk/preload/script.ts': [] }))
const mainHash = createHash('sha256')
  .update(readFileSync(join(DIST, 'main.cjs')))
  .digest('hex')
  .slice(0, 16)
await build(createScriptOptions({ cli: 'cli/launcher.ts' }, { MAIN_HASH: JSON.stringify(mainHash) }))
chmodSync(join(DIST, 'cli.cjs'), 0o755)
const notices = [...new Set(bundled.flat())].sort().map(readLicenseNotice)
writeFileSync(
  join(DIST, 'THIRD-PARTY-NOTICES.txt'),
  `The bundles in this directory contain these packages.\n\n${notices.join('\n\n')}\n`,
)
writeDeclarations(TYPED_ENTRIES, join(DIST, 'types'))
