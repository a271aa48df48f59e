import type { Admission } from '../../budget/admission.js'
import type { Messages } from './protocol.js'

/** One admission per budget that applies to the session. `requestId` is from the response's headers. */
export type SentRequest = {
  admissions: Admission[]
  startedAtMs: number
  /** `assumed`: it was settled at its prediction, and a report can still correct that. */
  state: 'sent' | 'streaming' | 'assumed'
  requestId?: string
}

const MAX_ASSUMED_COUNT = 16

/** The requests of one session that were admitted and that the CLI has not reported as ended. */
export class OpenRequests {
  readonly #requests = new Map<string, SentRequest>()

  get(id: string): SentRequest | undefined {
    return this.#requests.get(id)
  }

  add(id: string, admissions: Admission[], startedAtMs: number): void {
    this.#requests.set(id, { admissions, startedAtMs, state: 'sent' })
  }

  release(id: string): void {
    for (const admission of this.#requests.get(id)?.admissions ?? []) admission.release()
    this.#requests.delete(id)
  }

  /** Without an id of either kind, the report is for the agent's oldest response that has none, preferably of that model. */
  settle({ id, requestId, agent, model, tokens }: Messages['settle']['request']): void {
    const getRank = ({ admissions: [first], state }: SentRequest): number =>
      2 * Number(state === 'assumed') + Number(first?.request.model !== model)
    const [entry] = [...this.#requests]
      .filter(([otherId, sent]) => {
        if (id !== undefined) return otherId === id
        return (
          sent.state !== 'sent' &&
          sent.requestId === requestId &&
          (requestId !== undefined || sent.admissions[0]?.request.agent === agent)
        )
      })
      .sort(([, first], [, second]) => getRank(first) - getRank(second))
    if (!entry) return
    this.#requests.delete(entry[0])
    for (const admission of entry[1].admissions) admission.settle(tokens && { tokens, model })
  }

  /** Settles the requests that `hasEnded` selects at their predictions. */
  assumeEnded(hasEnded: (sent: SentRequest) => boolean): void {
    for (const sent of this.#requests.values()) {
      if (sent.state === 'assumed' || !hasEnded(sent)) continue
      sent.state = 'assumed'
      for (const admission of sent.admissions) admission.settle()
    }
    const assumed = [...this.#requests].filter(([, { state }]) => state === 'assumed')
    for (const [id] of assumed.slice(0, -MAX_ASSUMED_COUNT)) this.#requests.delete(id)
  }
}
