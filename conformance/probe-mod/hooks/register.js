export function register(on) {
  let count = 0
  on('usage.changed', async ($, event, next) => {
    await $.fs.write(`usage-change-${count++}.json`, JSON.stringify(event))
    return next(event)
  })
}
