import nodePath from 'node:path'
import { ADDED_DIRECTORY } from '../../base/sdk-package.js'
import { HeaderSource } from '../sources/header-source.js'
import type { Observer } from '../sources/source.js'
import { launchWithPreload } from './launch.js'
import type { GetPreloadPath } from './locate.js'

/** Starts the CLI with the preload that the patch added, and reads its lines. */
export const PRELOAD: Observer = createPreloadObserver((sdkDirectory) =>
  nodePath.join(sdkDirectory, ADDED_DIRECTORY, 'preload.cjs'),
)

export function createPreloadObserver(getPath: GetPreloadPath, anchor = import.meta.url): Observer {
  return {
    launch: (parameters, start) => launchWithPreload(parameters, start, getPath, anchor),
    createSource: (host) => new HeaderSource(host),
  }
}
