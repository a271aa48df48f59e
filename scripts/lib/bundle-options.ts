import { type BuildOptions, buildSync, type Plugin } from 'esbuild'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'

/** Bundled CommonJS packages call require() only for Node's own modules. */
const REQUIRE = 'const require = (name) => process.getBuiltinModule(name);'

/** Replaces the module `specifier` with `source` where `importer` imports it. */
function replaceImport(importer: string, specifier: string, source: string): Plugin {
  const namespace = `${importer} ${specifier}`
  return {
    name: namespace,
    setup(build) {
      build.onResolve({ filter: new RegExp(`^${specifier}$`) }, (request) =>
        request.importer.includes(importer) ? { path: specifier, namespace } : undefined,
      )
      build.onLoad({ filter: /./, namespace }, () => ({ contents: source }))
    },
  }
}

const REPLACEMENTS = [
  // node:process opens all three standard streams, which costs `usage` 2 ms.
  replaceImport('env-paths', 'node:process', 'export default process'),
  // signal-exit ends a host in the middle of its `once` handler. A lock that is left behind becomes stale instead.
  replaceImport('proper-lockfile', 'signal-exit', 'module.exports = () => {}'),
  // graceful-fs changes the host's fs and process.cwd.
  replaceImport('proper-lockfile', 'graceful-fs', "module.exports = process.getBuiltinModule('node:fs')"),
]

function bundleInterceptor(): string {
  const entryPoints = ['src/adapters/interceptor/plugin/register.ts']
  return String(
    buildSync({ absWorkingDir: PACKAGE_ROOT, entryPoints, bundle: true, format: 'esm', write: false }).outputFiles[0]
      ?.text,
  )
}

export function createBundleOptions(entryPoints: Record<string, string>, outdir: string): BuildOptions {
  return {
    absWorkingDir: PACKAGE_ROOT,
    entryPoints,
    outdir,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    plugins: REPLACEMENTS,
    banner: { js: REQUIRE },
    define: { INTERCEPTOR_SOURCE: JSON.stringify(bundleInterceptor()) },
    logLevel: 'error',
  }
}
