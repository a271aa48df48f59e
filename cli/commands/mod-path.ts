import { parseArgs } from 'node:util'
import { MOD_PATH } from '../../src/base/package-root.js'

export function runModPathCommand(args: string[]): number {
  parseArgs({ args })
  console.log(MOD_PATH)
  return 0
}
