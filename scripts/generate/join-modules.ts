// Turns source modules into one JavaScript file that reads like them. A bundler would drop the comments, and twenty
// separate files would take 14 ms to import.
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join, posix } from 'node:path'
import tsBlankSpace from 'ts-blank-space'
import ts from 'typescript'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'

/** A top-level statement. One without a name, such as a `try`, always stays. */
type Part = { path: string; name?: string; text: string; uses: string[] }
type Module = { heading: string; parts: Part[]; imports: string[]; builtIns: Map<string, string> }

const BIOME = join(PACKAGE_ROOT, 'node_modules/@biomejs/biome/bin/biome')
const parse = (path: string, text: string): ts.SourceFile =>
  ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true)
const isTypeOnly = (node: ts.Node): boolean => ts.isTypeAliasDeclaration(node) || ts.isInterfaceDeclaration(node)

function getDeclaredName(statement: ts.Statement): string | undefined {
  if (ts.isVariableStatement(statement))
    return statement.declarationList.declarations[0]?.name.getText().match(/\w+/)?.[0]
  return ts.isFunctionDeclaration(statement) || ts.isClassDeclaration(statement) ? statement.name?.text : undefined
}

function listIdentifiers(node: ts.Node): string[] {
  if (ts.isIdentifier(node)) return [node.text]
  return ts.isPropertyAccessExpression(node)
    ? listIdentifiers(node.expression)
    : node.getChildren().flatMap(listIdentifiers)
}

function createPart(path: string, statement: ts.Statement, source: string): Part {
  const blanked = tsBlankSpace(source.replace(/^export /m, ''), () => {
    throw new Error(`${path} has TypeScript that is more than types.`)
  })
  // A line that held only a type leaves blanks behind, and a line that was empty leaves none.
  const text = blanked.replace(/^[ ;]+\n/gm, '')
  const uses = listIdentifiers(parse(path, text))
  return { path, name: getDeclaredName(statement), text, uses }
}

function readModule(path: string): Module {
  const text = readFileSync(join(PACKAGE_ROOT, path), 'utf8')
  const heading = /^(\/\/.*\n)*/.exec(text)?.[0] ?? ''
  const module: Module = { heading, parts: [], imports: [], builtIns: new Map() }
  for (const statement of parse(path, text.slice(heading.length)).statements) {
    if (ts.isImportDeclaration(statement)) {
      if (statement.importClause?.isTypeOnly) continue
      const specifier = statement.moduleSpecifier.getText().slice(1, -1)
      if (specifier.startsWith('.')) module.imports.push(posix.join(path, '..', specifier.replace(/\.js$/, '.ts')))
      else module.builtIns.set(String(statement.importClause?.name?.text), statement.getText())
    } else if (!isTypeOnly(statement)) module.parts.push(createPart(path, statement, statement.getFullText()))
  }
  return module
}

/** The entries first, then what they import, nearest first. */
function collectModules(entries: string[]): Map<string, Module> {
  const modules = new Map<string, Module>()
  const paths = new Set(entries)
  for (const path of paths) {
    const module = readModule(path)
    modules.set(path, module)
    for (const imported of module.imports) paths.add(imported)
  }
  return modules
}

function findReachableParts(parts: Part[], exported: string[]): Set<Part> {
  const byName = new Map<string | undefined, Part>()
  for (const part of parts) {
    const twin = part.name && byName.get(part.name)
    if (twin) throw new Error(`${twin.path} and ${part.path} both declare ${part.name}.`)
    byName.set(part.name, part)
  }
  const kept = new Set(parts.filter(({ name }) => name === undefined || exported.includes(name)))
  for (const { uses } of kept) for (const used of uses.flatMap((name) => byName.get(name) ?? [])) kept.add(used)
  return kept
}

/** `entries` gives each entry module's path, and the names to export from it. Nothing that they cannot reach is kept. */
export function joinModules(entries: Record<string, string[]>): string {
  const exported = Object.values(entries).flat()
  const modules = [...collectModules(Object.keys(entries))]
  const kept = findReachableParts(
    modules.flatMap(([, { parts }]) => parts),
    exported,
  )
  const used = new Set([...kept].flatMap(({ uses }) => uses))
  const builtIns = modules.flatMap(([, module]) => [...module.builtIns]).filter(([name]) => used.has(name))

  // A module that runs statements needs the constants of those it imports to exist already.
  const runsStatements = [...kept].some(({ name }) => name === undefined)
  const sections = (runsStatements ? modules.toReversed() : modules).flatMap(([path, { heading, parts }]) => {
    const texts = parts
      .filter((part) => kept.has(part))
      .map(({ name = '', text }) =>
        exported.includes(name) ? text.replace(/^(?=async |function |const )/m, 'export ') : text,
      )
    return texts.length === 0 ? [] : `// ---- ${path}\n${heading}\n${texts.join('').trim()}\n`
  })
  const head = [
    '// Generated by agent-sdk-rate-limits: its source modules, less their types.',
    ...new Set(builtIns.map(([, line]) => line)),
  ]
  const input = [head.join('\n'), '', ...sections].join('\n')
  return execFileSync(process.execPath, [BIOME, 'format', '--stdin-file-path=joined.js'], {
    cwd: PACKAGE_ROOT,
    input,
    encoding: 'utf8',
  })
}
