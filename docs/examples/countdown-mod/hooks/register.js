const MINUTE_MS = 60_000

export function register(on) {
  let timer
  on('usage.changed', async ($, event, next) => {
    const window = event.rateLimits.find(({ kind }) => kind === 'five_hour')
    // A closure, because the engine does not let `$` be passed as an argument.
    const show = async () => {
      timer?.cancel()
      if (!window) return $.fs.write('countdown.txt', 'five_hour has reset\n')
      const minutes = Math.round((Date.parse(window.resetsAt) - (await $.clock.now())) / MINUTE_MS)
      timer = $.clock.after(MINUTE_MS, show)
      return $.fs.write('countdown.txt', `five_hour is at ${window.percentUsed}% and resets in ${minutes} min\n`)
    }
    await show()
    return next(event)
  })
}
