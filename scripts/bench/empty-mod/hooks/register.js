export function register(on) {
  on('turn.start', (_$, event, next) => next(event))
}
