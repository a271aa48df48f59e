// Editors look a tool call up from inside a callback, so the message with that call must have reached them by then.
import type { StepRecord } from './recording.js'

const BUSY_SLICE_MS = 30

/** Returns the options that record each callback in the current step. */
export function createCallbackOptions(currentStep: () => StepRecord): object {
  const recordCallback = (name: string, toolUseId: unknown): void => {
    const { messages, callbacks } = currentStep()
    const isKnown = JSON.stringify(messages).includes(`"id":"${toolUseId}"`)
    callbacks.push(`${name} ${isKnown ? 'after' : 'BEFORE'} its message`)
  }
  const hook = async (_input: unknown, toolUseId: unknown): Promise<object> => {
    recordCallback('PreToolUse', toolUseId)
    return {}
  }
  const canUseTool = async (_name: string, _input: unknown, { toolUseID }: { toolUseID: string }): Promise<object> => {
    recordCallback('canUseTool', toolUseID)
    return { behavior: 'deny', message: 'A fixture gets no permission beyond reading.' }
  }
  return { hooks: { PreToolUse: [{ hooks: [hook] }] }, canUseTool }
}

/** Blocks the event loop periodically, so that a message and the next request are read together. Returns a function that stops it. */
export function simulateBusyHost(): () => void {
  const timer = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, BUSY_SLICE_MS))
  return () => clearInterval(timer)
}
