import { closest, distance } from 'fastest-levenshtein'
import { toPrintable } from '../src/base/text.js'
import { getHelp } from './help.js'

const MAX_TYPO_DISTANCE = 2

/** Rewrites an error of Node's `parseArgs` for `command`. */
export function describeOptionError({ code, message }: Error & { code?: unknown }, command: string): string {
  const subject = toPrintable(/'([^']*)'/.exec(message)?.[1]?.replace(' <value>', '') ?? '')
  const hint = `See "agent-sdk-rate-limits ${command} --help".`
  if (code === 'ERR_PARSE_ARGS_UNEXPECTED_POSITIONAL') return `${command} takes no argument "${subject}". ${hint}`
  if (code !== 'ERR_PARSE_ARGS_UNKNOWN_OPTION') {
    return `${subject} ${message.includes('does not take') ? 'takes no value' : 'needs a value'}. ${hint}`
  }
  const nearest = closest(subject, getHelp(command).match(/--[a-z-]+/g) ?? ['--help'])
  return `${command} has no option ${subject}. ${distance(subject, nearest) <= MAX_TYPO_DISTANCE ? `Did you mean ${nearest}?` : hint}`
}
