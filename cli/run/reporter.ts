import { toPrintable } from '../../src/base/text.js'
import type { Refusal } from '../../src/budget/admission.js'
import type { AdmissionController } from '../../src/budget/admission-controller.js'
import { describeCauses, getResumeTimeMs } from '../../src/usage/violations.js'
import { formatClockTime } from '../shared/time-format.js'

export const printNotice = (text: string): void => console.error(`agent-sdk-rate-limits: ${toPrintable(text)}`)

/** Tells the user why a command is paused or was stopped. An interactive session shows that itself. */
export class Reporter {
  readonly #controller: AdmissionController
  #session: 'none' | 'headless' | 'interactive' = 'none'
  #refusal: Refusal | undefined
  #printedResumeTime: string | undefined

  constructor(controller: AdmissionController) {
    this.#controller = controller
  }

  get hasRefused(): boolean {
    return this.#refusal !== undefined
  }

  recordSession(isInteractive: boolean): void {
    if (this.#session !== 'interactive') this.#session = isInteractive ? 'interactive' : 'headless'
  }

  recordRefusal(refusal: Refusal): void {
    this.#refusal = refusal
  }

  describeWait(): string | undefined {
    const violations = this.#controller.getWaitViolations()
    return (
      violations &&
      `Paused until ${formatClockTime(getResumeTimeMs(violations), Date.now())}: ${describeCauses(violations)}.`
    )
  }

  /** Prints each wait once. */
  printWait(): void {
    const message = this.describeWait()
    const resumeTime = message?.split(': ')[0]
    if (message && resumeTime !== this.#printedResumeTime && this.#session !== 'interactive') printNotice(message)
    this.#printedResumeTime = resumeTime
  }

  printSummary(): void {
    if (this.#refusal) printNotice(this.#refusal.message)
    else if (this.#session === 'none') {
      printNotice(
        'No Claude Code session connected, so the budget applied to nothing. See "Where it cannot work" in docs/run.md.',
      )
    }
  }
}
