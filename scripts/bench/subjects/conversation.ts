import { Prompts } from '../../../conformance/driver/prompts.js'
import { createMockOptions, importSdk, type Query, type SdkUnderTest } from '../../../conformance/driver/sdk.js'
import type { Mock } from '../../../conformance/mock/public-types.js'

export type Conversation = { query: Query; runTurn(): Promise<number>; end(): Promise<void> }

/** A session on `mock` whose turns return the milliseconds from prompt to result. */
export async function startConversation(sdk: SdkUnderTest, mock: Mock, baseUrl = mock.url): Promise<Conversation> {
  const prompts = new Prompts()
  const options = { ...createMockOptions(mock), persistSession: false }
  options.env.ANTHROPIC_BASE_URL = baseUrl
  const query = (await importSdk(sdk)).query({ prompt: prompts, options })
  return {
    query,
    async runTurn() {
      const start = performance.now()
      prompts.send('Go on.')
      for (let step = await query.next(); !step.done; step = await query.next()) {
        if (step.value.type === 'result' && !step.value.is_error) return performance.now() - start
        if (step.value.type === 'result') break
      }
      throw new Error('The turn failed.')
    },
    async end() {
      prompts.end()
      while (!(await query.next()).done);
      await mock.close()
    },
  }
}
