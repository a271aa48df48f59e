import nodeFs from 'node:fs'
import nodeOs from 'node:os'
import nodePath from 'node:path'
import { resolveSdk, resolveSdkDirectory } from '../../base/sdk-package.js'

/** Paths that Bun misreads, and paths inside Electron's and Yarn's archives, which only this process can read. */
const UNREADABLE_PATH = /[\\?#%]|\.(asar|zip)\/|\/__virtual__\//

export type Preload = { path: string; isNativeCli: boolean }
export type GetPreloadPath = (sdkDirectory: string) => string

let temporaryCopy: string | undefined

const toForwardSlashes = (path: string): string => path.replaceAll(nodePath.sep, '/')

/** Returns `path` or a copy that the CLI can read. A native CLI exits if it cannot load its preload. */
function ensureReadablePath(path: string): string | undefined {
  if (!UNREADABLE_PATH.test(toForwardSlashes(path))) return toForwardSlashes(path)
  if (temporaryCopy === undefined || !nodeFs.existsSync(temporaryCopy)) {
    const directory = nodeFs.mkdtempSync(nodePath.resolve(nodeOs.tmpdir(), 'agent-sdk-rate-limits-'))
    process.once('exit', () => nodeFs.rmSync(directory, { recursive: true, force: true }))
    temporaryCopy = toForwardSlashes(nodePath.join(directory, nodePath.basename(path)))
    nodeFs.writeFileSync(temporaryCopy, nodeFs.readFileSync(path))
  }
  return UNREADABLE_PATH.test(temporaryCopy) ? undefined : temporaryCopy
}

/** Returns the native CLIs that the SDK would resolve. */
function listNativeClis(sdkEntry: string): string[] {
  const { platform, arch } = process
  return ['', '-musl'].flatMap((variant) => {
    try {
      return resolveSdk(sdkEntry, `-${platform}-${arch}${variant}/claude${platform === 'win32' ? '.exe' : ''}`)
    } catch {
      return []
    }
  })
}

function isBundledCli(executable: string | undefined, sdkEntry: string, scriptCli: string | undefined): boolean {
  // The release with a script CLI prefers the native CLI of a newer SDK nearby, which takes no --require.
  if (executable === undefined) return scriptCli === undefined || listNativeClis(sdkEntry).length === 0
  return (scriptCli ? [scriptCli] : listNativeClis(sdkEntry)).includes(nodeFs.realpathSync(executable))
}

function resolvePreload(anchor: string, executable: string | undefined, getPath: GetPreloadPath): Preload | undefined {
  try {
    const sdkDirectory = resolveSdkDirectory(anchor)
    const scriptCli = [nodePath.join(sdkDirectory, 'cli.js')].find((file) => nodeFs.existsSync(file))
    if (!isBundledCli(executable, nodePath.join(sdkDirectory, 'sdk.mjs'), scriptCli)) return undefined
    nodeFs.accessSync(getPath(sdkDirectory), nodeFs.constants.R_OK)
    const path = ensureReadablePath(getPath(sdkDirectory))
    return path === undefined ? undefined : { path, isNativeCli: scriptCli === undefined }
  } catch {
    return undefined
  }
}

/**
 * Returns the preload if the CLI to be started is the SDK's own. The SDK is resolved from `anchor`, and then from
 * `executable`, because this code may have been bundled into a file elsewhere.
 */
export function locatePreload(
  executable: string | undefined,
  cwd: string | undefined,
  getPath: GetPreloadPath,
  anchor: string,
): Preload | undefined {
  const path = executable ? nodePath.resolve(cwd ?? '', executable) : undefined
  return resolvePreload(anchor, path, getPath) ?? (path ? resolvePreload(path, path, getPath) : undefined)
}
