import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'

/** Returns a page under docs/, with `text` as its generated section `name`. */
export function renderDocsPage(page: string, text: string, name = 'generated'): string {
  const [start, end] = [`<!-- ${name}:start -->`, `<!-- ${name}:end -->`]
  const source = readFileSync(join(PACKAGE_ROOT, 'docs', page), 'utf8')
  const [before, after] = source.split(new RegExp(`${start}.*${end}`, 's'))
  if (after === undefined) throw new Error(`docs/${page} has no section "${name}".`)
  return `${before}${start}\n\n${text}\n\n${end}${after}`
}

export function writeDocsSection(page: string, text: string, name?: string): void {
  writeFileSync(join(PACKAGE_ROOT, 'docs', page), renderDocsPage(page, text, name))
  console.error(`Updated docs/${page}.`)
}
