import { expect, it } from 'vitest'
import { summarizeRequest } from './request-summary.js'

const summarize = (...messages: object[]) =>
  summarizeRequest({
    url: 'http://127.0.0.1/v1/messages',
    init: { headers: { 'anthropic-beta': 'oauth' }, body: JSON.stringify({ model: 'sonnet', messages }) },
  })
const createPrompt = (text: string, cache_control?: object) => ({
  role: 'user',
  content: [{ type: 'text', text, cache_control }],
})
const createMedia = (type: string, bytes: string) => ({ type, source: { type: 'base64', data: btoa(bytes) } })

it('prediction: a conversation keeps its hash as it grows, and another prompt of its size has another', () => {
  const first = summarize(createPrompt('One.', { ttl: '1h' }))
  const next = summarize(
    { role: 'user', content: 'One.' },
    { role: 'assistant', content: 'Done.' },
    createPrompt('More.', {}),
  )
  expect([first.cacheLifetimeMs, next.cacheLifetimeMs, next.conversation]).toEqual([
    3_600_000,
    300_000,
    first.conversation,
  ])
  expect(summarize(createPrompt('Two.', { ttl: '1h' })).conversation).not.toBe(first.conversation)
  expect(JSON.stringify(first)).not.toContain('One')
})

it.each([
  ['an image by its pixels, not its bytes', createMedia('image', 'x'.repeat(900_000)), 2500],
  ['a PDF by its pages', createMedia('document', `<</Type /Pages>>${'<</Type /Page>>'.repeat(40)}`), 120_000],
  ['a compressed PDF by its size', createMedia('document', 'x'.repeat(100_000)), 60_000],
])('prediction: counts %s, also in a tool result', (_name, block, tokens) => {
  expect(summarize({ role: 'user', content: [{ type: 'tool_result', content: [block] }] }).promptTokens).toBeCloseTo(
    tokens,
    -2.5,
  )
})
