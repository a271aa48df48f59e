const MARK = 90

export function register(on) {
  on('usage.changed', ($, event, next) => {
    for (const { kind, percentUsed } of event.rateLimits) {
      // A window that has reset is absent from `previous`, so it can cross again.
      const before = event.previous?.rateLimits.find((window) => window.kind === kind)?.percentUsed ?? 0
      if (percentUsed >= MARK && before < MARK) $.ui.toast(`${kind} is at ${percentUsed}%`)
    }
    return next(event)
  })
}
