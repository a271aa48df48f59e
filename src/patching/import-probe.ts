// Run as a process of its own: argv is pairs of a stock entry file and its patched one.
import { basename } from 'node:path'
import { pathToFileURL } from 'node:url'
import { getErrorMessage } from '../base/errors.js'

const files = process.argv.slice(2)
const listExports = async (file: string): Promise<string> => Object.keys(await import(pathToFileURL(file).href)).join()

async function findError(): Promise<string | undefined> {
  const stockErrors: string[] = []
  for (let index = 0; index < files.length; index += 2) {
    const [stockFile = '', patchedFile = ''] = files.slice(index)
    // ./core needs peer packages that a project which never uses it may lack.
    const stock = await listExports(stockFile).catch((error) => void stockErrors.push(getErrorMessage(error)))
    if (stock !== undefined && stock !== (await listExports(patchedFile))) {
      return `the patched ${basename(stockFile)} would not have the same exports`
    }
  }
  return stockErrors.length === files.length / 2 ? `the SDK itself does not import (${stockErrors[0]})` : undefined
}

const errorMessage = await findError().catch(getErrorMessage)
process.stdout.write(errorMessage ?? '', () => process.exit(errorMessage === undefined ? 0 : 1))
