import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join, relative, resolve } from 'node:path'
import ts from 'typescript'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'

/** Its types are inferred by zod, which users do not get, so they are written out in full. */
const FIXTURE_SCHEMA = join(PACKAGE_ROOT, 'conformance/fixture/schema.ts')

function expandTypes(program: ts.Program, file: ts.SourceFile): string {
  const checker = program.getTypeChecker()
  const flags = ts.TypeFormatFlags.NoTruncation | ts.TypeFormatFlags.InTypeAlias
  const declarations = file.statements.filter(ts.isTypeAliasDeclaration).map(({ name }) => {
    return `export type ${name.text} = ${checker.typeToString(checker.getTypeAtLocation(name), undefined, flags)}\n`
  })
  return declarations.join('')
}

/** Writes the declarations of these entries, and of the modules that those refer to. */
export function writeDeclarations(entries: string[], outDir: string): void {
  const { config } = ts.readConfigFile(join(PACKAGE_ROOT, 'tsconfig.json'), ts.sys.readFile)
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, PACKAGE_ROOT)
  const paths = new Set(entries.map((entry) => join(PACKAGE_ROOT, entry)))
  const program = ts.createProgram([...paths], {
    ...options,
    noEmit: false,
    declaration: true,
    emitDeclarationOnly: true,
  })

  for (const path of paths) {
    const file = (program.getSourceFile(path) ?? program.getSourceFile(path.replace(/ts$/, 'd.ts'))) as ts.SourceFile
    let text = ''
    if (path === FIXTURE_SCHEMA) text = expandTypes(program, file)
    else if (file.isDeclarationFile) text = file.text
    else program.emit(file, (_name, emitted) => (text = emitted))
    for (const { fileName } of ts.preProcessFile(text).importedFiles) {
      if (fileName.startsWith('.')) paths.add(resolve(dirname(path), fileName.replace(/\.js$/, '.ts')))
    }
    const target = join(outDir, relative(PACKAGE_ROOT, path).replace(/\.ts$/, '.d.ts'))
    mkdirSync(dirname(target), { recursive: true })
    writeFileSync(target, text)
  }
}
