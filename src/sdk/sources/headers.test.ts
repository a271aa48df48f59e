import fc from 'fast-check'
import { expect, it } from 'vitest'
import { parseHeaders } from './headers.js'
import { parseLimitInfo } from './limit-info.js'

function parseReadings(headers) {
  const { info, windows } = parseHeaders(headers)
  return parseLimitInfo(info, windows).readings
}

it('takes a value only if it is a plain, non-negative decimal', () => {
  const text = fc.oneof(fc.string(), fc.string({ unit: fc.constantFrom(...'0123456789.-+ex, '), maxLength: 6 }))
  const property = fc.property(text, (value) => {
    const readings = parseReadings({
      '5h-utilization': value,
      '5h-reset': '9',
      '7d-utilization': '0.1',
      '7d-reset': '9',
    })
    const isDecimal = /^[\d.][\d.e+-]*$/i.test(value) && Number(value) <= 1e6
    expect(readings.map((reading) => reading.utilization)).toEqual(isDecimal ? [Number(value), 0.1] : [0.1])
  })
  fc.assert(property, { seed: 20270104, numRuns: 5000 })
})

it('names new per-model windows, and takes nothing else for a window', () => {
  const headers = Object.fromEntries(
    ['7d_opus-4', 'overage', '30d', '7d_', '__proto__'].flatMap((abbreviation) => [
      [`${abbreviation}-utilization`, '0.5'],
      [`${abbreviation}-reset`, '9'],
    ]),
  )
  expect(parseReadings(headers).map((reading) => reading.kind)).toEqual(['seven_day_opus_4'])
})
