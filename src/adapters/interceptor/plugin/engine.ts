// The part of the function-hooks API that the interceptor uses.
import type { HostCommand } from '../protocol.js'

export type HttpResponse = { status: number; ok: boolean; headers: Record<string, string>; text: string }
export type HttpRequest = { url: string; init?: { headers?: Record<string, string>; body?: unknown } }
export type FetchResult = { value?: HttpResponse; deny?: string }
export type SessionUsage = { rateLimits?: { kind: string; percentUsed?: number; resetsAt?: string }[] }
export type OutputPiece = { stream?: string; text?: string; exit?: unknown }

export type Engine = {
  plugin: { root: string }
  http: { fetch(url: string, init: object): Promise<HttpResponse> }
  fs: { write(path: string, text: string): Promise<unknown>; exists(path: string): Promise<boolean> }
  process: {
    spawn(command: HostCommand): AsyncIterator<OutputPiece>
    open(command: HostCommand): Promise<{ token: string }>
    send(input: { token: string; text: string }): Promise<void>
    read(input: { token: string }): Promise<OutputPiece>
  }
  session: {
    id(): Promise<string>
    usage(): Promise<SessionUsage>
    append(row: { message: object; agentId?: string }): Promise<unknown>
  }
  settings: { read(): Promise<{ fastMode?: boolean }> }
  clock: { after(delayMs: number, callback: () => void): { cancel(): void } }
  env: {
    get(name: string): Promise<string | undefined>
    set(name: string, value: string | undefined): Promise<unknown>
  }
  ui: { status(text: string | undefined): void; log(text: string): void }
}

/** What only the hooks themselves call. */
export type FullEngine = Engine & {
  state: { get(reference: object): Promise<{ value?: { name: string }[] }> }
  turn: { abort(input: { turnId?: string }): Promise<unknown> }
  command: { register(command: object): Promise<unknown> }
}

export type Next<Input, Output> = ((input: Input) => Output) & {
  signal: AbortSignal
  origin: { plugin: string }
  called?: boolean
  error?: { message?: string }
}
type Hook<Input, Output> = ($: FullEngine, input: Input, next: Next<Input, Output>) => Output
type Registration<Input, Output> = { catch(handler: Hook<Input, Output>): void }

export type AgentEvent = { agentId?: string; isInteractive?: boolean; turnId?: string; tool?: string; usage?: unknown }
export type Step = AgentEvent & { turnId: string; index: number; model: string }
export type StepUsage = Partial<
  Record<`${'input' | 'output' | 'cache_read_input' | 'cache_creation_input'}_tokens`, number>
> & { model?: string }
export type StepStream = AsyncGenerator<object, { usage?: StepUsage | null }>
export type TelemetryRecord = { event: string; attributes: Record<string, unknown> }
type CommandCall = { command: string; args: string; origin?: { kind: string } }

export type On = {
  (name: 'http.fetch', hook: Hook<HttpRequest, Promise<FetchResult>>): Registration<HttpRequest, Promise<FetchResult>>
  (name: 'turn.step', hook: Hook<Step, StepStream>): Registration<Step, StepStream>
  (name: 'turn.step', matcher: object, hook: Hook<Step, StepStream>): Registration<Step, StepStream>
  (name: 'telemetry.log', matcher: object, hook: Hook<TelemetryRecord, Promise<unknown>>): unknown
  (name: 'command.run', hook: Hook<CommandCall, Promise<unknown>>): unknown
  (name: string, hook: Hook<AgentEvent, Promise<unknown>>): unknown
}
