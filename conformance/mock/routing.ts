// Selects the scripted response for a request.
import type { FixtureData, ScriptedResponse } from '../fixture/schema.js'
import { AGENT_MARKER } from './message-stream.js'

export type ScriptEntry = { step: number; response: ScriptedResponse }
export type Router = (messages: unknown[]) => ScriptEntry | undefined

type Message = { role?: string; content?: string | { text?: unknown }[] } | null

const findAgent = (messages: unknown[]): string | undefined => AGENT_MARKER.exec(JSON.stringify(messages[0] ?? ''))?.[1]

function groupEntries<Key>({ steps }: FixtureData, keyOf: (entry: ScriptEntry) => Key): Map<Key, ScriptEntry[]> {
  const entries = new Map<Key, ScriptEntry[]>()
  for (const [step, { responses = [] }] of steps.entries()) {
    for (const response of responses) {
      const key = keyOf({ step, response })
      const own = entries.get(key) ?? []
      own.push({ step, response })
      entries.set(key, own)
    }
  }
  return entries
}

function findEntry(entries: ScriptEntry[] = [], index: number): ScriptEntry | undefined {
  let left = index
  return entries.find(({ response }) => {
    left -= response.repeat ?? 1
    return left < 0
  })
}

/** Each agent gets its responses in order, whichever session sends the request. */
function createSequentialRouter(fixture: FixtureData): Router {
  const entries = groupEntries(fixture, ({ response }) => response.agent)
  const positions = new Map<string | undefined, { index: number; uses: number }>()
  return (messages) => {
    const agent = findAgent(messages)
    const { index, uses } = positions.get(agent) ?? { index: 0, uses: 0 }
    const entry = entries.get(agent)?.[index]
    const isUsedUp = uses + 1 >= (entry?.response.repeat ?? 1)
    positions.set(agent, isUsedUp ? { index: index + 1, uses: 0 } : { index, uses: uses + 1 })
    return entry
  }
}

function listTexts(message: Message): string[] {
  if (message?.role !== 'user') return []
  const blocks = Array.isArray(message.content) ? message.content : [{ text: message.content }]
  return blocks.map((block) => String(block?.text).trim()).reverse()
}

/** A request's messages give its position in the conversation, so any number of sessions can follow one step at once. */
function createPromptRouter(fixture: FixtureData): Router {
  const byAgent = groupEntries(fixture, ({ response }) => response.agent)
  const byPromptText = groupEntries(
    fixture,
    ({ step, response }) => response.agent ?? fixture.steps[step]?.after ?? fixture.steps[step]?.prompt?.trim(),
  )
  const triggers = fixture.steps.flatMap(({ after }) => after ?? [])
  return (messages) => {
    const agent = findAgent(messages)
    let responseCount = 0
    for (const message of (messages as Message[]).toReversed()) {
      const prompt = agent ? undefined : listTexts(message).find((text) => byPromptText.has(text) && !byAgent.has(text))
      const key = prompt ?? triggers.find((text) => JSON.stringify(message).includes(text))
      if (key !== undefined) return findEntry(byPromptText.get(key), responseCount)
      if (message?.role === 'assistant') responseCount++
    }
    return agent ? findEntry(byAgent.get(agent), responseCount) : undefined
  }
}

export function createRouter(fixture: FixtureData): Router {
  return fixture.routeByPrompt ? createPromptRouter(fixture) : createSequentialRouter(fixture)
}
