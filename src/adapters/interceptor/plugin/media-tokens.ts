/** An image costs about one token per 28 × 28 pixels, and the CLI scales images down to at most 2,000 × 2,000. */
const IMAGE_TOKENS = 2500
/** A page is reported to cost 1,500 to 3,000 tokens. */
const PAGE_TOKENS = 3000
/** For a PDF whose page objects are compressed: a page of text has at least about this many bytes. */
const MIN_PAGE_BYTES = 5000
/** The API takes no more pages in one request. */
const MAX_PAGE_COUNT = 600

function countPages(base64: string): number {
  const bytes = atob(base64)
  const pageCount = bytes.match(/\/Type\s*\/Page(?![A-Za-z])/g)?.length ?? Math.ceil(bytes.length / MIN_PAGE_BYTES)
  return Math.min(Math.max(pageCount, 1), MAX_PAGE_COUNT)
}

/** The same documents come with every request of a conversation. */
const pageCounts = new Map<string, number>()
const MAX_CACHED_COUNT = 100

export function countMediaTokens(type: 'image' | 'document', base64: string): number {
  if (type === 'image') return IMAGE_TOKENS
  const key = `${base64.length} ${base64.slice(-200)}`
  const pageCount = pageCounts.get(key) ?? countPages(base64)
  if (pageCounts.size >= MAX_CACHED_COUNT) pageCounts.clear()
  pageCounts.set(key, pageCount)
  return pageCount * PAGE_TOKENS
}
