const WEEKDAYS = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat']
const DAY_MS = 86_400_000

export function formatDuration(durationMs: number): string {
  const seconds = Math.max(Math.round(durationMs / 1000), 0)
  const [days, hours, minutes] = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor)
  if (days) return `${days}d ${hours}h`
  if (hours) return `${hours}h ${minutes}m`
  return minutes ? `${minutes}m` : `${seconds}s`
}

/** Returns `14:30` in local time, with the weekday or date if that is needed. Intl would take 15 ms to load. */
export function formatClockTime(timeMs: number, nowMs: number): string {
  const time = new Date(timeMs)
  const padNumber = (value: number): string => String(value).padStart(2, '0')
  const clock = `${padNumber(time.getHours())}:${padNumber(time.getMinutes())}`
  if (Math.abs(timeMs - nowMs) < DAY_MS / 2 || time.toDateString() === new Date(nowMs).toDateString()) return clock
  return timeMs - nowMs <= 7 * DAY_MS && nowMs - timeMs < 6 * DAY_MS
    ? `${WEEKDAYS[time.getDay()]} ${clock}`
    : `${time.toDateString().slice(4, 10)} ${clock}`
}

export const formatLocalTime = (timeMs: number): string => formatClockTime(timeMs, Date.now())
