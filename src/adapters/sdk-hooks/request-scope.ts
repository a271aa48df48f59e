import type { AdmissionRequest } from '../../budget/admission.js'
import type { SdkEvent } from '../../sdk/events.js'
import { type Fields, toRecord } from '../../sdk/fields.js'

/** Returns what pays for a run, from the SDK's `accountInfo()`, if that is not the plan. */
function findOtherPayer({ apiProvider, apiKeySource, tokenSource, subscriptionType }: Fields): string | undefined {
  if (apiProvider && apiProvider !== 'firstParty' && !subscriptionType) return `the provider ${apiProvider}`
  if (apiKeySource && apiKeySource !== 'none' && !subscriptionType) return `an API key (${apiKeySource})`
  return tokenSource === 'ANTHROPIC_AUTH_TOKEN' || tokenSource === 'apiKeyHelper'
    ? `a token from ${tokenSource}`
    : undefined
}

/** Tracks the model, speed and payer of the main thread's next request. */
export class RequestScopeTracker {
  #scope: AdmissionRequest = {}

  get scope(): AdmissionRequest {
    return this.#scope
  }

  /** Takes the SDK's `initializationResult()`. */
  readInitialization({ account, fast_mode_state: fastModeState }: Fields): void {
    this.#scope = { ...this.#scope, otherPayer: findOtherPayer(toRecord(account)), isFast: fastModeState === 'on' }
  }

  /** Takes the CLI's settings, which are current at a prompt's hook. `init` comes after it. */
  readSettings({ applied, effective, sources }: Fields): void {
    if (!effective) return
    // Under the SDK, only flag settings turn fast mode on.
    const isRequested = (Array.isArray(sources) ? sources : []).some(
      (entry) => toRecord(entry).source === 'flagSettings' && toRecord(toRecord(entry).settings).fastMode === true,
    )
    const isFast = toRecord(effective).fastMode === true && (isRequested || this.#scope.isFast)
    const { model = this.#scope.model } = toRecord(applied)
    this.#scope = { ...this.#scope, isFast, model: typeof model === 'string' ? model : undefined }
  }

  handleEvent({ type, message }: SdkEvent): void {
    if (type !== 'init' || typeof message.model !== 'string') return
    this.#scope = { ...this.#scope, model: message.model, isFast: message.fast_mode_state === 'on' }
  }
}
