/** Replaces the characters with which a user's or a server's text could control a terminal or reorder a line. */
export const toPrintable = (text: string): string =>
  text.replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\u202A-\u202E\u2066-\u2069]/gu, '\uFFFD')

/** Removes the user name and password from every URL in `text`. */
export const redactUrls = (text: string): string => text.replace(/(:\/\/)\S*@/g, '$1***@')
