// The host of one session under `run` or `enable`: a controller for each budget that applies, behind one adapter.

import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { AccountClient } from '../account/client.js'
import { createId } from '../account/lease.js'
import { openSharedAccount } from '../account/open.js'
import { type Gate, InterceptorAdapter } from '../adapters/interceptor/adapter.js'
import { DISABLE_HINT, type Message } from '../adapters/interceptor/protocol.js'
import { formatLocalTime } from '../base/time-format.js'
import type { Refusal, RunEvent } from '../budget/admission.js'
import { AdmissionController } from '../budget/admission-controller.js'
import { RunRecorder } from '../budget/run-recorder.js'
import { createObservingAccount } from '../budget/usage-account.js'
import { getDefaultLabel } from '../estimate/attribution.js'
import type { Budget } from '../limits/budget-types.js'
import { readStoredLogin } from './claude-config.js'
import { connectStore } from './command-store.js'
import { createLazyRefresh } from './lazy-refresh.js'
import { appendSessionEvent } from './run-events.js'
import {
  CLAIM_VARIABLE,
  ENABLED_FILE_NAME,
  getEnabledDirectory,
  getScopeKey,
  type RunScope,
  readEnabledScope,
  readRunScopes,
  readScopeFile,
  SCOPES_VARIABLE,
  type Scope,
} from './scopes.js'
import { runSlashCommand } from './slash-command.js'

/** `isObserver`: another budget on the same account reserves and records the requests. */
type ActiveScope = Scope & { run?: RunScope; isObserver: boolean }
type HostedGate = Gate & { scope: ActiveScope; close(): Promise<void> }

const LIFTABLE_REASONS: unknown[] = ['limit', 'pace', 'run-limit']

/** A `run` or a budgeted query on the enabled account has the saved budget already, with its own fields on top. */
function listScopes(isInstalled: boolean): ActiveScope[] {
  const { env } = process
  const runs = readRunScopes(env)
  if (!runs && !isInstalled) throw new Error(`the session has lost the variable ${SCOPES_VARIABLE}, which run sets`)
  const scopes: ActiveScope[] = (runs ?? []).map((run, index, all) => ({
    ...run,
    run,
    isObserver: all.slice(0, index).some((outer) => getScopeKey(outer) === getScopeKey(run)),
  }))
  const enabled = isInstalled ? readScopeFile(join(getEnabledDirectory(env), ENABLED_FILE_NAME)) : readEnabledScope(env)
  if (!enabled) return scopes
  const key = getScopeKey(enabled)
  const sameRuns = (runs ?? []).filter((run) => getScopeKey(run) === key)
  const isReplaced = env[CLAIM_VARIABLE] === `budget ${key}` || sameRuns.some(({ isInTool }) => !isInTool)
  return isReplaced
    ? scopes
    : [...scopes, { ...enabled, isObserver: sameRuns.length > 0 || env[CLAIM_VARIABLE] === `account ${key}` }]
}

async function openGate(scope: ActiveScope, defaults: Budget): Promise<HostedGate> {
  const { run, store: reference, cli } = scope
  const connection = await connectStore(
    'directory' in reference ? reference : JSON.parse(readFileSync(reference.locationFile, 'utf8')),
  )
  const account = await openSharedAccount(scope.account, { store: connection.store })
  const client = new AccountClient(account)
  const label = scope.label ?? getDefaultLabel(process.cwd())
  const recorder =
    run || scope.isObserver
      ? undefined
      : new RunRecorder(account, createId(), label, () => controller.costs.getRunUsage())
  const controller: AdmissionController = new AdmissionController(
    scope.isObserver ? createObservingAccount(client) : client,
    {
      budget: run?.budget ?? {},
      defaults,
      label,
      sharedRunId: run?.id,
      hasResponseHeaders: true,
      formatTime: formatLocalTime,
      refresh: createLazyRefresh(client, cli),
      onEvent: (event: RunEvent) =>
        run ? appendSessionEvent(run.directory, { ...event, pid: process.ppid }) : recorder?.record(event),
    },
  )
  const close = async (): Promise<void> => {
    controller.abortWaits()
    await Promise.all([recorder?.end(), client.close()])
  }
  return { controller, client, scope, close }
}

export class SessionHost {
  readonly #gates: HostedGate[]
  readonly #adapter: InterceptorAdapter
  readonly #isInteractive: boolean

  constructor(gates: HostedGate[], isInteractive: boolean) {
    this.#gates = gates.toSorted((first, second) => Number(second.scope.isObserver) - Number(first.scope.isObserver))
    this.#isInteractive = isInteractive
    this.#adapter = new InterceptorAdapter(this.#gates, {
      followsTurns: true,
      describe: (outcome) => this.#describe(outcome),
    })
  }

  async handleMessage(message: Message): Promise<object> {
    if (message.type === 'command') return { text: await runSlashCommand(this.#gates, message) }
    if (message.type === 'prepare') this.#identifyLogin()
    return this.#adapter.handleMessage(message)
  }

  async close(): Promise<void> {
    this.#adapter.close()
    await Promise.all(this.#gates.map(({ close }) => close()))
  }

  /** At each turn, because `/login` is how a person moves on from a plan that is spent. */
  #identifyLogin(): void {
    const login = readStoredLogin(process.env)
    // Without `cli` the session may have a token login, which the stored one does not name.
    for (const { client, scope } of this.#gates) if (scope.cli) client.identifyLogin(login)
  }

  /** Adds the way out. A script under `run` has no one to type a command. */
  #describe({ state, message }: Pick<Refusal, 'state' | 'message'>): string {
    const isEnabled = this.#gates.some(({ scope }) => !scope.run)
    if (LIFTABLE_REASONS.includes(state.reason))
      return this.#isInteractive || isEnabled ? `${message} To go on anyway: /plan-budget continue` : message
    return isEnabled && state.state !== 'waiting' ? `${message} ${DISABLE_HINT}` : message
  }
}

/** @throws If a budget's settings or its store cannot be opened. */
export async function openSessionHost(isInstalled: boolean, isInteractive: boolean): Promise<SessionHost> {
  const scopes = listScopes(isInstalled)
  for (const { run } of scopes) {
    if (run)
      appendSessionEvent(run.directory, { type: 'connected', pid: process.ppid, hostPid: process.pid, isInteractive })
  }
  return new SessionHost(
    await Promise.all(scopes.map((scope) => openGate(scope, { wrapUp: isInteractive }))),
    isInteractive,
  )
}
