// The process that loads the SDK. Its own environment is built from nothing too, because 0.2.112 passes the
// environment of its host on to the CLI whatever the options say.
import { availableParallelism } from 'node:os'
import pLimit from 'p-limit'
import type { Fixture } from '../fixture/schema.js'
import { recordFixture } from './record.js'
import type { Replay } from './recording.js'
import type { SdkUnderTest } from './sdk.js'

export type Job = { sdk: SdkUnderTest; fixtures: Fixture[] }
export type Finished = { index: number; replay: Replay }

const limit = pLimit(Math.min(2 * availableParallelism(), 8))
const getWaitPriority = (fixture: Fixture): number =>
  Number(/"(wait|holdUntil|waitUntil)"/.test(JSON.stringify(fixture)))

async function replayFixture(fixture: Fixture, sdk: SdkUnderTest): Promise<Replay> {
  const recordOnStock = () => limit(recordFixture, fixture, { ...sdk, route: 'stock' })
  const [recording, stock] = await Promise.all([
    limit(recordFixture, fixture, sdk),
    fixture.compareWithStock ? Promise.all([recordOnStock(), recordOnStock()]) : undefined,
  ])
  return { recording, stock }
}

process.once('message', async ({ sdk, fixtures }: Job) => {
  const playFixture = async ([index, fixture]: [number, Fixture]): Promise<void> => {
    process.send?.({ index, replay: await replayFixture(fixture, sdk) } satisfies Finished)
  }
  // Fixtures that wait for a reset start first, so that the wait overlaps other work.
  const queue = [...fixtures.entries()].sort(([, a], [, b]) => getWaitPriority(b) - getWaitPriority(a))
  await Promise.all(queue.filter(([, it]) => !it.callbacks).map(playFixture))
  // A busy host would make the others miss their resets.
  await Promise.all(queue.filter(([, it]) => it.callbacks).map(playFixture))
})

// The parent was killed, so the CLIs are killed too. On Windows they end with this process.
process.once('disconnect', () => process.kill(process.platform === 'win32' ? process.pid : -process.pid, 'SIGKILL'))
