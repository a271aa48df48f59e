import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import semver from 'semver'
import { expect, it } from 'vitest'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'
import { CATALOG, findRange, readPatch } from '../../src/patching/catalog.js'
import { listAddedFiles } from '../../src/patching/patch-package.js'
import { generateFiles } from './generated-files.js'

const read = (path) => readFileSync(join(PACKAGE_ROOT, path), 'utf8')

it.each(Object.entries(generateFiles()))('%s is current (else: npm run generate)', (path, text) => {
  expect(read(path) === text).toBe(true)
})

it('has ranges in order, and chooses the one that semver does', () => {
  const starts = CATALOG.ranges.map(({ from }) => from)
  expect(starts).toEqual(semver.sort([...starts]))
  for (const version of ['0.1.999', '0.2.111', '0.3.241', '0.3.1000', '1.0.0', ...starts]) {
    expect(findRange(version), version).toBe(CATALOG.ranges.find(({ range }) => semver.satisfies(version, range)))
  }
  expect({ prerelease: findRange('0.3.242-rc.1')?.from, tag: findRange('next') }).toEqual({
    prerelease: '0.3.242',
    tag: undefined,
  })
})

it('develops against the newest verified release', () => {
  expect(JSON.parse(read('package.json')).devDependencies['@anthropic-ai/claude-agent-sdk']).toBe(
    CATALOG.newestVerified,
  )
})

it('gives the plugin the version of the package', () => {
  const plugin = JSON.parse(read('src/mod/usage-events/.claude-plugin/plugin.json'))
  expect(plugin.version).toBe(JSON.parse(read('package.json')).version)
})

it.each(CATALOG.ranges)('$patch imports only Node and the SDK, and edits only package.json', (range) => {
  const patch = readPatch(range)
  const imports = [...listAddedFiles(patch).values()].flatMap((text) => [
    ...text.matchAll(/^(?:import|export|}).* from ['"](.+)['"]/gm),
  ])
  expect(imports.length).toBeGreaterThan(0)
  expect(imports.map((match) => match[1]).filter((specifier) => !/^(node:|\.)/.test(specifier))).toEqual([])
  expect(patch.match(/^--- a\/.*/gm)).toEqual(['--- a/package.json'])
})
