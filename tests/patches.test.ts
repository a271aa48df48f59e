import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { digestDirectory } from '../scripts/lib/directory-digest.js'
import { listConsumerTypeErrors } from '../scripts/lib/typecheck.js'
import { CATALOG, readPatch } from '../src/patching/catalog.js'
import { patchCopies, requireRange, revertCopies } from '../src/patching/operations.js'
import { LATEST, useProject } from './harness.js'

/** Shorter lines, such as `session_id: string`, are what any two TypeScript files share. */
const DISTINCTIVE_LENGTH = 30
const removeWhitespace = (text: string) => text.replace(/[\s;]/g, '')

// One release for each patch.
describe.each(CATALOG.ranges.map(({ from }, index, all) => (index === all.length - 1 ? LATEST : from)))(
  '%s',
  (version) => {
    const sdk = useProject(version, 'stock')

    it("is quoted by no patch's code or declarations", () => {
      const files = readdirSync(sdk.directory).filter((name) => /^(sdk|core)\.(mjs|d\.ts)$/.test(name))
      const sdkText = removeWhitespace(files.map((name) => readFileSync(join(sdk.directory, name), 'utf8')).join(''))
      const patchLines = new Set(
        CATALOG.ranges
          .flatMap((range) => readPatch(range).split('\n'))
          .map((patchLine) => removeWhitespace(patchLine.slice(1))),
      )
      const distinctive = [...patchLines].filter((line) => line.length >= DISTINCTIVE_LENGTH)
      expect(distinctive.length).toBeGreaterThan(300)
      expect(distinctive.filter((line) => sdkText.includes(line))).toEqual([])
    })

    it('has types that narrow only while patched, and is restored byte for byte', async () => {
      const published = digestDirectory(sdk.directory)
      if (version === LATEST)
        expect(listConsumerTypeErrors(sdk.project, requireRange(sdk)).join()).toContain('rate_limits_snapshot')

      await patchCopies([sdk])
      expect(listConsumerTypeErrors(sdk.project, requireRange(sdk))).toEqual([])
      const patched = digestDirectory(sdk.directory)
      expect(Object.keys(published).filter((path) => patched[path] !== published[path])).toEqual(['package.json'])

      await revertCopies([sdk])
      expect(digestDirectory(sdk.directory)).toEqual(published)
    })
  },
)
