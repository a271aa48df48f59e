// The `usage` command, as a process.

import { readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { AdmissionController } from '../src/budget/admission-controller.js'
import { createReading, waitUntil } from './account-harness.js'
import { countRefreshes, createFixture, LATEST, startTestMock, useProject, writeLogin } from './harness.js'
import { createStateDirectory, SUBSCRIPTION } from './state-directory.js'

const sdk = useProject(LATEST, 'stock')

describe('usage', () => {
  it('shows bars, countdown, pace, age and overage, as plain text when piped', async () => {
    const { runUsage, openClient } = createStateDirectory(sdk)
    const spend = { percentUsed: 60, used: 1200, limit: 2000, currency: 'USD' }
    await (await openClient()).report(
      { readings: [createReading(75, 9030), createReading(10, 302_430, 'seven_day')], spend },
      120_000,
      0,
    )
    const { code, stdout } = await runUsage('work')
    expect({ code, lines: stdout.split('\n') }).toEqual({
      code: 0,
      lines: [
        'work',
        expect.stringMatching(
          /^five_hour {2}#{12}\.{4} {2}75% {2}resets (\w+ )?\d\d:\d\d \(2h 30m\) +runs out in 47m +2m ago$/,
        ),
        expect.stringMatching(
          /^seven_day {2}#{2}\.{14} {2}10% {2}resets \w+ \d\d:\d\d \(3d 12h\) +on pace for 20% {2}2m ago$/,
        ),
        'Overage spent: $12.00 of $20.00 (60%)',
        '',
      ],
    })
    expect(JSON.parse((await runUsage('work', '--json')).stdout)).toMatchObject({
      rateLimits: [{ percentUsed: 75, pace: { runsOutAt: expect.any(String) } }, { percentUsed: 10 }],
      overage: spend,
    })
  })

  it('--max exits 75 when spent, and 0 with room or with no live reading', async () => {
    const { runUsage, openClient } = createStateDirectory(sdk)
    await (await openClient()).report({ readings: [createReading(50), createReading(80, 9000, 'seven_day')] })
    const calls = [['80'], ['81%'], ['five_hour=80'], ['90', '--max', 'Five_Hour=50']]
    expect(await Promise.all(calls.map(async (limits) => (await runUsage('work', '--max', ...limits)).code))).toEqual([
      75, 0, 0, 75,
    ])
    expect((await runUsage('work', '--forget')).code).toBe(0)
    expect(await runUsage('work', '--max', '1')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('No live reading'),
    })
    expect((await runUsage('--list')).stdout).toBe('work\n')
  })

  it('--wait ends when there is room, and --watch shows each change', async () => {
    const { startUsage, openClient } = createStateDirectory(sdk)
    const { report } = await openClient()
    await report(95)
    const [waiting, watching] = [
      startUsage(['work', '--max', '90', '--wait']),
      startUsage(['work', '--watch', '--json']),
    ]
    await waitUntil(() => waiting.output.stderr + watching.output.stdout).toMatch(/Waiting.*"percentUsed":95/s)
    await report(10)
    expect(await waiting.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('Within budget') })
    await waitUntil(() => watching.output.stdout).toContain('"percentUsed":10')
  })

  it('refreshes once without a name or with --refresh, and otherwise never', async () => {
    const { startUsage, directory } = createStateDirectory(sdk)
    const mock = await startTestMock(createFixture([{}], SUBSCRIPTION))
    expect((await startUsage([], mock.env).ended).stdout).toMatch(/five_hour .* 40%.*\nseven_day .* 12%/)
    expect({ refreshes: countRefreshes(mock), files: readdirSync(directory) }).toEqual({ refreshes: 1, files: [] })
    const other = await startTestMock(createFixture([{}], SUBSCRIPTION))
    expect((await startUsage(['new', '--refresh', '--max', '30'], other.env).ended).code).toBe(75)
    expect((await startUsage(['new'], other.env).ended).stdout).toContain('40%')
    expect(other.exchanges.filter(({ kind }) => kind !== 'unknown').map(({ kind }) => kind)).toEqual(['usage'])
    const token = await startTestMock(createFixture([{}]))
    expect(await startUsage([], token.env).ended).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('subscription login'),
    })
  })

  it('usage-max: exits 1 on a truncated record, and 75 on a seat at its spend limit', async () => {
    const { runUsage, openClient, getFile } = createStateDirectory(sdk)
    const { report, close } = await openClient()
    await report({ spend: { percentUsed: 100, used: 2000, limit: 2000 }, refresh: { idleWindows: [] } })
    await close()
    expect(await runUsage('work', '--max', '80')).toMatchObject({ code: 75, stdout: expect.stringContaining('spend') })
    writeFileSync(getFile(), readFileSync(getFile(), 'utf8').slice(0, 90))
    expect(await runUsage('work', '--max', '80')).toMatchObject({ code: 1, stderr: expect.stringContaining('corrupt') })
  })

  it('other-login: --refresh from another login is refused, and the record is kept', async () => {
    const { startUsage, runUsage } = createStateDirectory(sdk)
    async function refreshAs(emailAddress: string, percent: number) {
      const account = { windows: { five_hour: { percent } } }
      const mock = await startTestMock(createFixture([{}], { ...SUBSCRIPTION, account }))
      writeLogin(mock, emailAddress)
      return startUsage(['personal', '--refresh', '--max', '80'], mock.env).ended
    }
    expect((await refreshAs('one@example.invalid', 95)).code).toBe(75)
    const other = await refreshAs('two@example.invalid', 5)
    expect(other).toMatchObject({ code: 1, stderr: expect.stringContaining('another login') })
    expect((await runUsage('personal', '--oneline')).stdout).toMatch(/^5h 95%/)
  })

  it('keeps its exit code, and prints no stack trace, when its reader has gone', async () => {
    const { startUsage, openClient } = createStateDirectory(sdk)
    await (await openClient()).report(95)
    const { child, ended } = startUsage(['work', '--max', '80'])
    child.stdout.destroy()
    expect(await ended).toMatchObject({ code: 75, stderr: '' })
  })

  it('fits 40 columns, shows the reset in local time, draws the pace line, and keeps a label as text', async () => {
    const { startUsage, openClient } = createStateDirectory(sdk)
    const { report, client } = await openClient()
    const createReadings = (percent) => [createReading(percent), createReading(30, 302_700, 'seven_day')]
    await report({ readings: createReadings(10) })
    for (const [label, input] of [
      ['small', 222_000],
      [`\u001b[2J${'large'.repeat(20)}`, 666_000],
    ]) {
      new AdmissionController(client, { label }).costs.record('sonnet', { input })
    }
    await report({ readings: createReadings(22) })
    const args = ['work', '--by-label', '--max', '90', '--max-ahead-of-pace', '5']
    const { stdout } = await startUsage(args, { COLUMNS: '40', TZ: 'Asia/Kolkata' }).ended
    const format = { timeZone: 'Asia/Kolkata', hour: '2-digit', minute: '2-digit' }
    expect(stdout).toContain(new Date(client.record.facts[0].resetsAt * 1000).toLocaleTimeString('en-GB', format))
    expect(stdout).toMatch(/ 10\.0 {2}\(unattributed\)\n.* 9\.0 {2}\uFFFD\[2Jlarge.*\.\.\.\n.* 3\.0 {2}small\n/)
    expect(stdout).toMatch(/seven_day {2}#{5}\.{2}\|\.{8} .*estimates/s)
    expect(stdout.split('\n').filter((line) => line.length > 40)).toEqual([])
  })

  it('keeps a code cache, and replaces one that is cut short', async () => {
    const { startUsage, openClient, directory } = createStateDirectory(sdk)
    const runUsage = (...args: string[]) => startUsage(args, { AGENT_SDK_RATE_LIMITS_CACHE: directory }).ended
    await (await openClient()).report(5)
    const expected = await runUsage('work', '--oneline')
    const [file] = readdirSync(join(directory, 'code')).map((name) => join(directory, 'code', name))
    const { size, mtimeMs } = statSync(file)
    expect([await runUsage('work', '--oneline'), statSync(file).mtimeMs]).toEqual([expected, mtimeMs])
    truncateSync(file, size >> 1)
    expect(await runUsage('work', '--oneline')).toEqual(expected)
    expect(statSync(file).size).toBeGreaterThan(size >> 1)
  })

  it('status-line: creates the account, never lowers a reading, and ignores what a session repeats', async () => {
    const { startUsage, runUsage } = createStateDirectory(sdk)
    const resets_at = createReading(0).resetsAt
    async function send(session_id: string, used_percentage?: number) {
      const { child, ended } = startUsage(['work', '--status-line'])
      const rate_limits = used_percentage && { five_hour: { used_percentage, resets_at } }
      child.stdin.end(`\uFEFF${JSON.stringify({ session_id, rate_limits })}\r\n`)
      return (await ended).stdout.replace(/ until .*/s, '').trim()
    }
    expect(await send('a')).toBe('no live reading')
    expect(await send('a', 40)).toBe('5h 40%')
    expect(await send('b', 30)).toBe('5h 40%')
    await runUsage('work', '--forget')
    expect(await send('a', 40)).toBe('no live reading')
    expect(await send('a', 41)).toBe('5h 41%')
    // After an early reset, a session's first value lowers nothing, and its next one does.
    expect([await send('a', 100), await send('c', 2), await send('c', 3), await send('c', 4)]).toEqual([
      '5h 100%',
      '5h 100%',
      '5h 3%',
      '5h 4%',
    ])
  })

  it.each([
    ['an epoch time as its percentage', { used_percentage: 1_800_000_000 }],
    ['a quoted percentage', { used_percentage: '4' }],
    ['its reset in milliseconds', { used_percentage: 4, resets_at: Date.now() }],
  ])('status-line: skips a window with %s, and prints the other', async (_name, window) => {
    const { child, ended } = createStateDirectory(sdk).startUsage(['work', '--status-line'])
    const seven_day = { used_percentage: 12, resets_at: Math.round(Date.now() / 1000) + 9000 }
    child.stdin.end(JSON.stringify({ rate_limits: { five_hour: { ...seven_day, ...window }, seven_day } }))
    expect(await ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/^7d 12% until [^|]*$/) })
  })

  it.each([
    ['malformed', '{"rate_limits":', 'not JSON'],
    ['mistyped', '{"rate_limits":[]}', 'must be an object'],
    ['oversized', ' '.repeat(2 ** 20 + 1), '1 MiB'],
  ])('status-line: exits 2 for %s input, and makes no account', async (_name, input, cause) => {
    const { startUsage, directory } = createStateDirectory(sdk)
    const { child, ended } = startUsage(['work', '--status-line'])
    child.stdin.on('error', () => {}).end(input)
    expect(await ended).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) })
    expect(readdirSync(directory)).toEqual([])
  })

  it('does not take a record of a newer format for room', async () => {
    const { runUsage, openClient, getFile } = createStateDirectory(sdk)
    await (await openClient()).close()
    writeFileSync(getFile(), '{"formatVersion":2,"name":"work"}')
    expect(await runUsage('work', '--max', '80')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('format 2'),
    })
  })

  it.each([
    [['wrok', '--max', '80'], 'no account "wrok". There are: "work"'],
    [['work', '--max', '0.8'], 'looks like a fraction'],
    [['work', '--max', 'weekly=80'], 'names no window'],
    [['work', '--max', 'lots'], 'takes a percentage'],
    [['work', '--max', '120'], 'needs --allow-overage'],
    [['work', '--by-lable'], 'no option --by-lable. Did you mean --by-label?'],
    [['work', '--max'], '--max needs a value'],
    [['--forget'], 'needs an account name'],
    [['\u001b[2J'], 'no account "\uFFFD[2J"'],
  ])('exits 2 for %j, and makes no account', async (args, message) => {
    const { runUsage, openClient, directory } = createStateDirectory(sdk)
    await openClient()
    expect(await runUsage(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) })
    expect(readdirSync(directory)).toHaveLength(1)
  })
})
