// Global setup: this package as users get it, as a tarball and as a git repository.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, existsSync, mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { x } from 'tinyexec'
import { PACKAGE_ROOT } from '../../src/base/package-root.js'

async function readOutput(command: string, args: string[], cwd: string): Promise<string> {
  return (await x(command, args, { nodeOptions: { cwd }, throwOnError: true })).stdout
}

export default async function setup({ provide }) {
  const directory = mkdtempSync(join(tmpdir(), 'rate-limits-pack-'))
  const repository = join(directory, 'repository.git')
  const files = await readOutput('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], PACKAGE_ROOT)
  for (const file of files.split('\0').filter((path) => path && existsSync(join(PACKAGE_ROOT, path)))) {
    cpSync(join(PACKAGE_ROOT, file), join(repository, file))
  }
  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.invalid', '-c', 'commit.gpgsign=false']
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Snapshot']]) {
    await readOutput('git', [...identity, ...args], repository)
  }
  const tarball = await readOutput('npm', ['pack', '--silent', '--pack-destination', directory], PACKAGE_ROOT)

  // Yarn takes no git URL without a host.
  const gitServer = createServer({ pauseOnConnect: true }, (socket) => {
    spawn('git', ['daemon', '--inetd', '--export-all', `--base-path=${directory}`], {
      stdio: [socket, socket, 'ignore'],
    })
    socket.destroy()
  })
  await once(gitServer.listen(0, '127.0.0.1'), 'listening')

  provide('sources', {
    tarball: `file:${join(directory, tarball.trim())}`,
    git: `git+${pathToFileURL(repository)}`,
    gitServer: `git://127.0.0.1:${gitServer.address().port}/repository.git`,
  })
  provide('commit', (await readOutput('git', ['rev-parse', 'HEAD'], repository)).trim())
  provide('registry', (await readOutput('npm', ['config', 'get', 'registry'], PACKAGE_ROOT)).trim())
  // The package managers' own caches and stores, shared by the tests and by nothing else.
  provide('toolHome', join(directory, 'home'))
  return () => {
    gitServer.close()
    rmSync(directory, { recursive: true, force: true })
  }
}
