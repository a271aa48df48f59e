import { type Fields, toRecord } from '../sdk/fields.js'
import { overlay, type Start, type StartParameters } from '../sdk/options.js'
import { wrapMethod } from '../sdk/query.js'
import { createQueryWrapper, type QueryWrapper } from './query-wrapper.js'
import { detectSdkTraits, getStockFunction, type SdkTraits } from './stock-sdk.js'

export type Library = Record<'query' | 'startup' | 'prewarm', Start<unknown>>

const overlayPrompt = <Parameters extends object>(parameters: Parameters | undefined, prompt: unknown): Parameters =>
  overlay(parameters ?? ({} as Parameters), { prompt })

/** Wraps the three entry points of the module `sdk`, which the file `anchor` would import. */
export function createLibrary(sdk: Fields, anchor: string): Library {
  const stocks = new Map<string, Start<unknown> | undefined>()
  let traits: SdkTraits | undefined

  function prepareCall(name: keyof Library, parameters: StartParameters): QueryWrapper & { stock: Start<unknown> } {
    if (!stocks.has(name)) stocks.set(name, getStockFunction(sdk, name, anchor))
    const stock = stocks.get(name)
    if (!stock) throw new TypeError(`This release of @anthropic-ai/claude-agent-sdk has no ${name}(). Upgrade it.`)
    traits ??= detectSdkTraits(sdk, anchor)
    return { ...createQueryWrapper(parameters, traits), stock }
  }

  return {
    query(parameters) {
      const { launch, open, stock } = prepareCall('query', parameters)
      return open(toRecord(parameters).prompt, (prompt) => launch((launched) => stock(overlayPrompt(launched, prompt))))
    },
    async startup(parameters) {
      const { launch, open, stock } = prepareCall('startup', parameters)
      return wrapMethod(await launch(stock), 'query', (query, prompt) => open(prompt, query))
    },
    async prewarm(parameters) {
      const { launch, open, stock } = prepareCall('prewarm', parameters)
      return wrapMethod(await launch(stock), 'claim', (claim, claimParameters) =>
        open(toRecord(claimParameters).prompt, (prompt) => claim(overlayPrompt(toRecord(claimParameters), prompt))),
      )
    },
  }
}
