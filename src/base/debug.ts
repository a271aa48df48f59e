import { debuglog } from 'node:util'

/** Enabled by NODE_DEBUG=agent-sdk-rate-limits. */
export const logDebug = debuglog('agent-sdk-rate-limits')
