export { MOD_PATH as modPath } from '../base/package-root.js'
export type * from './usage-events/types/index.js'
