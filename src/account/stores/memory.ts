import type { AccountStore } from '../public-types.js'

/** Shares usage among the accounts that one process opens on the same store object. */
export function memoryStore(): AccountStore {
  const texts = new Map<string, string>()
  const watchers = new Set<{ name: string; onChange(): void }>()
  return {
    read: async (name) => texts.get(name),
    async update(name, change) {
      texts.set(name, change(texts.get(name)))
      for (const watcher of watchers) if (watcher.name === name) watcher.onChange()
    },
    async watch(name, onChange) {
      const watcher = { name, onChange }
      watchers.add(watcher)
      return () => void watchers.delete(watcher)
    },
  }
}
