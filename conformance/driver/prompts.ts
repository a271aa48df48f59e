import { PassThrough } from 'node:stream'

/** Streaming input that is fed one prompt at a time. */
export class Prompts implements AsyncIterable<unknown> {
  readonly #stream = new PassThrough({ objectMode: true })

  send(text: string): void {
    this.#stream.write({ type: 'user', message: { role: 'user', content: text }, parent_tool_use_id: null })
  }

  end(): void {
    this.#stream.end()
  }

  [Symbol.asyncIterator](): AsyncIterator<unknown> {
    return this.#stream[Symbol.asyncIterator]()
  }
}
