// Preloaded: at its Nth change to the state directory the process is killed, or from then on each fails with this code.
const fs = require('node:fs')

const [kind, step] = process.env.STORE_FAULT.split(' ')
let changesLeft = Number(step)

for (const name of ['mkdirSync', 'writeFileSync', 'renameSync', 'rmdirSync']) {
  const real = fs[name]
  fs[name] = (target, ...rest) => {
    const isInStore = String(target).startsWith(`${process.env.AGENT_SDK_RATE_LIMITS_HOME}/`)
    const isChange = isInStore && (kind === 'kill' || name === 'writeFileSync')
    if (isChange && changesLeft-- <= 0) {
      if (name === 'writeFileSync') real(target, String(rest[0]).slice(0, 20))
      if (kind === 'kill') process.kill(process.pid, 'SIGKILL')
      throw Object.assign(new Error(`${kind}: ${name}`), { code: kind })
    }
    return real(target, ...rest)
  }
}
require('node:module').syncBuiltinESMExports()
