import type { RateLimitsOptions } from './public-types.js'
import { emitWarning } from './warn.js'

export type Settings = Required<RateLimitsOptions> & { isOff: boolean }
export type SettingsSource = { rateLimits?: RateLimitsOptions; env?: Record<string, string | undefined> }

const SWITCH = 'AGENT_SDK_RATE_LIMITS'

export function readSettings(options: SettingsSource | undefined): Settings {
  const value = String(options?.env?.[SWITCH] ?? process.env[SWITCH] ?? '')
  const mode = value.trim().toLowerCase()
  if (mode === 'off') return { isOff: true, snapshots: false, modelWindows: false }
  if (mode !== '' && mode !== 'no-snapshots') emitWarning(`${SWITCH} is "${value}"; it takes "off" or "no-snapshots".`)
  return {
    isOff: false,
    snapshots: mode !== 'no-snapshots' && options?.rateLimits?.snapshots !== false,
    modelWindows: options?.rateLimits?.modelWindows === true,
  }
}
