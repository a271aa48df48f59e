import { expect, it } from 'vitest'
import { compareWithStockRuns } from './against-stock.js'

const createRun = (message) => ({ steps: [{ messages: [message], callbacks: [] }], exchanges: [], home: '/home' })

/** A run whose random tool id is `digit` repeated, and is also a key, as in `wire_tool_inputs`. */
function createRunWithId(digit: string, input: string) {
  const id = `toolu_${digit.repeat(32)}`
  return createRun({ type: 'assistant', id, inputs: { [id]: input } })
}

it.each([
  ['same', []],
  ['changed', ['messages.0.inputs.id 0: "changed"']],
])('compares a value that is keyed by a random id: %s', (input, differences) => {
  const [conversation] = compareWithStockRuns(
    createRunWithId('a', input),
    [createRunWithId('b', 'same'), createRunWithId('c', 'same')],
    false,
  )
  expect(conversation.actual).toEqual(differences)
})

it.each([
  ['another time', '2027-01-07T19:08:10.705Z', []],
  ['no time', undefined, ['messages.0.written_at: undefined']],
  ['something else', 'soon', ['messages.0.written_at: "soon"']],
])('compares %s with a clock reading that both stock runs share by chance', (_, written, differences) => {
  const stock = createRun({ type: 'assistant', written_at: '2027-01-07T19:08:10.659Z' })
  const [conversation] = compareWithStockRuns(
    createRun({ type: 'assistant', written_at: written }),
    [stock, stock],
    false,
  )
  expect(conversation.actual).toEqual(differences)
})
