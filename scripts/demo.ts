// `npm start`
import { createInterruptSignal } from '../cli/interrupt-signal.js'
import { showPatch } from './demo/patch.js'
import { showRun } from './demo/run.js'

const signal = createInterruptSignal()
await showPatch(signal)
await showRun(signal)
