import { markdownTable } from 'markdown-table'
import { z } from 'zod'
import { fixtureSchema } from '../../conformance/fixture/schema.js'
import { RULES } from '../../conformance/rules.js'
import { CATALOG } from '../../src/patching/catalog.js'
import { renderDocsPage } from '../lib/docs-section.js'
import { joinModules } from './join-modules.js'
import { joinTypes } from './join-types.js'
import { createPatchText } from './patch-text.js'

const MOD_AUGMENTATION = `
declare module 'claude-code' {
  interface EngineInterface {
    /** Present when the plugin usage-events is loaded. Listen with \`on('usage.changed', ...)\`. */
    usage: Usage
  }
}
`

/** Every committed file that is made from source, by its path. */
export function generateFiles(): Record<string, string> {
  return {
    ...Object.fromEntries(CATALOG.ranges.map((range) => [`patches/${range.patch}`, createPatchText(range)])),
    'src/mod/usage-events/hooks/register.js': joinModules({ 'src/mod/register.ts': ['register'] }),
    'src/mod/usage-events/types/index.d.ts':
      joinTypes(['src/usage/types.ts', 'src/mod/public-types.ts']) + MOD_AUGMENTATION,
    'docs/conformance.md': renderDocsPage(
      'conformance.md',
      markdownTable([['rule', 'meaning'], ...Object.entries(RULES)]),
    ),
    'fixtures/schema.json': `${JSON.stringify(z.toJSONSchema(fixtureSchema, { target: 'draft-7', reused: 'ref' }), null, 2)}\n`,
  }
}
