// The part of the function-hooks API that the interceptor uses.

export type HttpResponse = { status: number; ok: boolean; headers: Record<string, string>; text: string }
export type HttpRequest = { url: string; init?: { headers?: Record<string, string>; body?: unknown } }
export type FetchResult = { value?: HttpResponse; deny?: string }
export type SessionUsage = {
  cost?: { usd: number }
  rateLimits?: { kind: string; percentUsed?: number; resetsAt?: string }[]
}

export type Engine = {
  http: { fetch(url: string, init: object): Promise<HttpResponse> }
  fs: { write(path: string, text: string): Promise<unknown> }
  session: { usage(): Promise<SessionUsage> }
  settings: { read(): Promise<{ fastMode?: boolean }> }
  clock: { after(delayMs: number, callback: () => void): { cancel(): void } }
  env: { get(name: string): Promise<string | undefined>; set(name: string, value: string): Promise<unknown> }
  ui: { status(text: string | undefined): void }
}

type Next<Input, Output> = ((input: Input) => Output) & {
  signal: AbortSignal
  origin: { plugin: string }
  called?: boolean
  error?: { message?: string }
}
type Hook<Input, Output> = ($: Engine, input: Input, next: Next<Input, Output>) => Output
type Registration<Input, Output> = { catch(handler: Hook<Input, Output>): void }

export type AgentEvent = { agentId?: string; isInteractive?: boolean }
export type Step = AgentEvent & { turnId: string; index: number; model: string }
export type StepStream = AsyncGenerator<object, { usage?: unknown }>

export type On = {
  (name: 'http.fetch', hook: Hook<HttpRequest, Promise<FetchResult>>): Registration<HttpRequest, Promise<FetchResult>>
  (name: 'turn.step', hook: Hook<Step, StepStream>): Registration<Step, StepStream>
  (name: string, hook: Hook<AgentEvent, Promise<unknown>>): unknown
}
