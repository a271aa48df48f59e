// A whole program: import, one prompt, read to the end. It loads nothing else, so that nothing else is timed.
const { entry, options, accountName, prompt = 'Go on. ', promptBytes = 0 } = JSON.parse(String(process.argv[2]))
const startMs = performance.now()
const { query, openAccount } = await import(entry)
const importMs = performance.now() - startMs
if (accountName) options.rateLimits = { ...options.rateLimits, account: await openAccount(accountName) }
const counts: Record<string, number> = {}
let isStopped = false
for await (const message of query({ prompt: prompt.padEnd(promptBytes, prompt), options })) {
  isStopped ||= message.budget_stop?.state === 'spent'
  if (message.type === 'result' && message.is_error && !isStopped) throw new Error('The turn failed.')
  counts[message.type] = (counts[message.type] ?? 0) + 1
}
console.log(JSON.stringify({ importMs, totalMs: performance.now() - startMs, counts, isStopped }))

export {}
