import { parseArgs } from 'node:util'
import { UsageError } from '../../src/base/errors.js'
import { detectTool, exportPatch, TOOLS } from '../../src/patching/export.js'
import { findProject } from '../../src/patching/project.js'

export async function runExportCommand(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: { sdk: { type: 'string', multiple: true } },
  })
  const project = await findProject(process.cwd())
  const [name = detectTool(project), ...extra] = positionals
  const tool = TOOLS.find((candidate) => candidate === name.toLowerCase())
  if (!tool || extra.length > 0) throw new UsageError(`export takes one of: ${TOOLS.join(', ')}.`)

  const { written, removed, configFile, config } = exportPatch(project, tool, values.sdk ?? [])
  for (const path of written) console.error(`Wrote ${path}.`)
  for (const path of removed) console.error(`Removed ${path}, an earlier export.`)
  console.error(`For ${tool === 'npm' ? 'npm 12 or later' : tool}, merge this into ${configFile}:\n`)
  console.log(config)
  const reinstall =
    tool === 'patch-package' ? 'delete node_modules, which it does not patch twice, and install' : 'install'
  console.error(`\nThen ${reinstall} again. Export anew after you upgrade the SDK or this package.`)
  return 0
}
