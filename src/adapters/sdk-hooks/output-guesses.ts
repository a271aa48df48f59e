import { parseTokenCounts, type TokenCounts } from '../../estimate/cost.js'
import { BYTES_PER_TOKEN } from '../../estimate/predictor.js'
import { type Fields, toRecord } from '../../sdk/fields.js'

/** A response's messages do not count its output, and hide its thinking. Each `result` has the main thread's real count. */
export class OutputGuesses {
  #model: string | undefined
  #guessedTokens = 0

  guess(
    { model, tokens, outputBytes }: { model: string; tokens: TokenCounts; outputBytes: number },
    isMainThread: boolean,
  ): number {
    const output = Math.max(tokens.output, outputBytes / BYTES_PER_TOKEN)
    if (isMainThread) {
      this.#model = model
      this.#guessedTokens += output
    }
    return output
  }

  /** Returns the turn's output beyond the guesses. A result without usage, as after a crash, corrects nothing. */
  takeCorrection({ usage }: Fields): { model?: string; output: number } {
    const { input, cacheRead, cacheWrite, output } = parseTokenCounts(toRecord(usage))
    const correction = {
      model: this.#model,
      output: input + cacheRead + cacheWrite + output > 0 ? output - this.#guessedTokens : 0,
    }
    this.#guessedTokens = 0
    return correction
  }
}
