import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import { SDK_NAME } from '../../src/base/sdk-package.js'
import { readSdkCopy, type SdkCopy } from '../../src/patching/find-copies.js'
import { fetchRelease } from '../../src/patching/releases.js'

/** The SDK that `npm ci` installed: the newest verified release. It stays unpatched. */
export function getDevelopmentSdk(): SdkCopy {
  const copy = readSdkCopy(join(PACKAGE_ROOT, 'node_modules', SDK_NAME))
  if (!copy) throw new Error('Run "npm ci" first.')
  return copy
}

/** A stock release, fetched only if it is not the one already here. */
export async function getStockRelease(version: string): Promise<SdkCopy> {
  const installed = getDevelopmentSdk()
  return installed.version === version ? installed : fetchRelease(version, { onProgress: console.error })
}

/** The CLI that comes with this SDK: a script in the first release, a platform package's binary after it. */
export function getBundledCli({ directory }: SdkCopy): string {
  const script = join(directory, 'cli.js')
  const binary = `${SDK_NAME}-${process.platform}-${process.arch}/claude${process.platform === 'win32' ? '.exe' : ''}`
  return existsSync(script) ? script : createRequire(script).resolve(binary)
}
