// Fits rows of styled cells into a terminal's width.
import { styleText } from 'node:util'
import { toPrintable } from '../../src/base/text.js'

export type Cell = [text: string, style?: Parameters<typeof styleText>[0]]
export type Terminal = { columns: number; isStyled: boolean }

const GAP = '  '

export function detectTerminal(): Terminal {
  const { isTTY, columns } = process.stdout
  return {
    columns: columns || Number(process.env.COLUMNS) || Number.POSITIVE_INFINITY,
    isStyled: isTTY === true && !process.env.NO_COLOR && process.env.TERM !== 'dumb',
  }
}

export function formatCell([text, style]: Cell, { isStyled }: Terminal, width = 0): string {
  const padded = toPrintable(text).padEnd(width)
  return isStyled && style ? styleText(style, padded, { validateStream: false }) : padded
}

export function measureColumns(rows: readonly Cell[][]): number[] {
  return (rows[0] ?? []).map((_cell, column) => Math.max(...rows.map((row) => row[column]?.[0].length ?? 0)))
}

export const getRowWidth = (widths: readonly number[]): number =>
  widths.reduce((total, width) => total + (width && width + GAP.length), -GAP.length)

export function formatRow(row: readonly Cell[], widths: readonly number[], terminal: Terminal): string {
  const last = row.findLastIndex(([text]) => text !== '')
  const cells = row
    .slice(0, last + 1)
    .flatMap((cell, column) => (widths[column] ? formatCell(cell, terminal, column < last ? widths[column] : 0) : []))
  return cells.join(GAP)
}

/** Joins `cells` with `separator`, and starts a new line, after `indent`, wherever the next does not fit. */
export function wrapCells(cells: readonly Cell[], terminal: Terminal, indent = '', separator = GAP): string[] {
  const lines: { text: string; width: number }[] = []
  for (const cell of cells.filter(([text]) => text !== '')) {
    const [line, text, { length }] = [lines.at(-1), formatCell(cell, terminal), cell[0]]
    if (!line || line.width + separator.length + length > terminal.columns)
      lines.push({ text: indent + text, width: indent.length + length })
    else Object.assign(line, { text: line.text + separator + text, width: line.width + separator.length + length })
  }
  return lines.map(({ text }) => text)
}

export function wrapText([text, style]: Cell, terminal: Terminal): string[] {
  return wrapCells(
    text.split(' ').map((word) => [word, style]),
    terminal,
    '',
    ' ',
  )
}

/** Shortens `text` to `width` characters. */
export function truncateText(text: string, width: number): string {
  const characters = [...text]
  return characters.length > width ? `${characters.slice(0, Math.max(width - 3, 1)).join('')}...` : text
}

/** Also escapes the control characters that JSON.stringify leaves as they are. */
export function formatJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /[\u007F-\u009F\u2028-\u202E\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}
