// Preloaded into our command: at its Nth change to the disk it is killed, or the disk is full from then on.
const fs = require('node:fs')

const [kind, step] = process.env.DISK_FAULT.split(' ')
const CREATING = ['mkdirSync', 'writeFileSync', 'renameSync', 'rename']
let changesLeft = Number(step)

for (const name of kind === 'kill' ? [...CREATING, 'chmodSync', 'rmSync'] : CREATING) {
  const real = fs[name]
  fs[name] = (path, ...rest) => {
    if (name === 'rmSync' && !fs.existsSync(path)) return real(path, ...rest)
    if (changesLeft-- > 0) return real(path, ...rest)
    // Either fault can leave a file half-written.
    if (name === 'writeFileSync') real(path, String(rest[0]).slice(0, 100))
    if (kind === 'kill') process.kill(process.pid, 'SIGKILL')
    throw Object.assign(new Error(`ENOSPC: no space left on device, ${name}`), { code: 'ENOSPC', syscall: name })
  }
}
require('node:module').syncBuiltinESMExports()
