import { execFileSync } from 'node:child_process'
import { cpSync, existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join, posix } from 'node:path'
import { beforeAll, expect, it } from 'vitest'
import { listTypeErrors } from '../scripts/lib/typecheck.js'
import { PACKAGE_ROOT } from '../src/base/package-root.js'
import { LATEST, useProject } from './harness.js'

const sdk = useProject(LATEST, 'stock')
const readPage = (path: string) => readFileSync(join(PACKAGE_ROOT, path), 'utf8')
let packed: { size: number; unpackedSize: number; paths: string[]; pages: string[] }

beforeAll(() => {
  // A copy without scripts, because some npm releases run `prepare` despite --ignore-scripts.
  const { scripts: _scripts, ...manifest } = JSON.parse(readPage('package.json'))
  const directory = join(sdk.project, 'package')
  for (const path of [...manifest.files.filter((entry) => !entry.startsWith('!')), 'README.md', 'LICENSE'])
    cpSync(join(PACKAGE_ROOT, path), join(directory, path), { recursive: true })
  writeFileSync(join(directory, 'package.json'), JSON.stringify(manifest))
  const output = execFileSync('npm', ['pack', '--dry-run', '--json'], { cwd: directory, encoding: 'utf8' })
  const [{ files, ...sizes }] = Object.values(JSON.parse(output))
  const paths = files.map(({ path }) => path)
  packed = { ...sizes, paths, pages: paths.filter((path) => path.endsWith('.md')) }
})

it('the package is at most 6 MB', () => {
  expect(packed.unpackedSize).toBeLessThanOrEqual(6e6)
})

it('every link works in the packed package', () => {
  const listAnchors = (page: string) =>
    [...readPage(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    )
  const links = packed.pages.flatMap((page) =>
    [...readPage(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, target, anchor]) => ({
      page,
      path: target ? posix.join(posix.dirname(page), target) : page,
      anchor,
    })),
  )
  const isBroken = ({ path, anchor }) =>
    !packed.paths.some((file) => `${file}/`.startsWith(`${path}/`)) || (anchor && !listAnchors(path).includes(anchor))
  expect(links.length).toBeGreaterThan(50)
  expect(links.filter(isBroken)).toEqual([])
})

it('every snippet and example compiles under tsc --strict', () => {
  if (!existsSync(join(sdk.project, 'node_modules/redis')))
    symlinkSync(join(PACKAGE_ROOT, 'node_modules/redis'), join(sdk.project, 'node_modules/redis'))
  const files = packed.pages.flatMap((page) =>
    [...readPage(page).matchAll(/^ *```([jt]s)\n(.*?)```/gms)].map(([, language, source], index) => {
      const file = join(sdk.project, `${page.replace(/\W/g, '-')}-${index}.m${language}`)
      writeFileSync(file, source)
      return file
    }),
  )
  expect(files.length).toBeGreaterThan(10)
  for (const path of packed.paths.filter((path) => /^docs\/examples\/[^/]+\.mjs$/.test(path))) {
    files.push(join(sdk.project, posix.basename(path)))
    writeFileSync(files.at(-1), readPage(path))
  }
  expect(listTypeErrors(files)).toEqual([])
})

it('run.md shows the cron line that the tests run', () => {
  expect(readPage('docs/run.md')).toContain(readPage('docs/examples/crontab'))
})
