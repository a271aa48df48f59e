import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64'
import { mersenne } from 'pure-rand/generator/mersenne'

/** A seeded source of random numbers. */
export class Random {
  readonly #generator: ReturnType<typeof mersenne>

  constructor(seed: number) {
    this.#generator = mersenne(seed)
  }

  /** Uniform in [0, 1). */
  next(): number {
    return uniformFloat64(this.#generator)
  }

  /** Log-normal with mean 1 and a relative standard deviation of about `deviation`. */
  nextFactor(deviation: number): number {
    const normal = Math.sqrt(-2 * Math.log(1 - this.next())) * Math.cos(2 * Math.PI * this.next())
    return Math.exp(deviation * normal - deviation ** 2 / 2)
  }
}
