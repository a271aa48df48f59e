#!/usr/bin/env node
// The bin. It runs the bundle of main.ts with V8's code cache, which saves a status line a third of its time.
// `module.enableCompileCache` does the same, but needs Node 22.
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { Script } from 'node:vm'
import { getDefaultCache } from '../src/base/cache-directory.js'
import { replaceFile } from '../src/base/files.js'
import type { runCli } from './main.js'

/** Each has a cache of its own, because a cache has only the functions that ran. */
const CACHED_COMMANDS = ['usage', 'run', 'runs']

/** The hash of the bundle, from the build. V8 itself checks only the length of the source. */
declare const MAIN_HASH: string

/** Never throws: without the cache, a command only starts more slowly. */
function writeCache(file: string, script: Script): void {
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    writeFileSync(`${file}.${process.pid}`, script.createCachedData(), { mode: 0o600 })
    replaceFile(`${file}.${process.pid}`, file)
  } catch {}
}

function readCache(file: string): Buffer | undefined {
  try {
    // It is code, so root must not run one that another user can write.
    return statSync(file).uid === (process.getuid?.() ?? 0) ? readFileSync(file) : undefined
  } catch {
    return undefined
  }
}

const [filename, command = ''] = [join(__dirname, 'main.cjs'), process.argv[2]]
const cacheFile = CACHED_COMMANDS.includes(command)
  ? join(getDefaultCache(), 'code', `${command}-${MAIN_HASH}-${process.version}-${process.arch}`)
  : undefined
const cachedData = cacheFile ? readCache(cacheFile) : undefined
const script = new Script(`(function (module, require, __filename) {${readFileSync(filename, 'utf8')}\n})`, {
  filename,
  cachedData,
})
if (cacheFile && (!cachedData || script.cachedDataRejected))
  process.on('exit', (code) => code === 0 && writeCache(cacheFile, script))
const main = {} as { exports: { runCli: typeof runCli } }
script.runInThisContext()(main, require, filename)
// A script cannot import a module itself.
void main.exports.runCli((name) => import(pathToFileURL(join(__dirname, `tools/commands/${name}.js`)).href))
