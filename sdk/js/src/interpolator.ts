/** Half a second of updates at the highest tick rate. */
const capacity = 128;

/** Times are in milliseconds. */
export interface InterpolatorOptions {
  /** Past the newest update the value keeps its speed for this long, and then takes as long to return; 0. */
  maxAhead?: number;
  /** The longest that the way between two updates takes. After a longer silence the value is taken to have rested; 250. */
  maxGap?: number;
}

/**
 * Turns the 128 newest updates of a remote value into smooth motion. Add each under the room time of its
 * tick, and draw two update intervals and half the round trip behind the room's clock.
 */
export class Interpolator<T> {
  #samples: { at: number; value: T }[] = [];

  /** blend returns the value at share t of the way from a to b. For dead reckoning t is above 1. */
  constructor(private readonly blend: (a: T, b: T, t: number) => T, private readonly options: InterpolatorOptions = {}) {}

  /** Updates may come in any order; of two with one time, the later holds. */
  add(at: number, value: T): void {
    const i = this.#search(at);
    this.#samples.splice(i, this.#samples[i]?.at === at ? 1 : 0, { at, value });
    if (this.#samples.length > capacity) this.#samples.shift();
  }

  /** Returns the value at a room time; undefined without an update, and the oldest before that. */
  at(time: number): T | undefined {
    const { maxAhead = 0, maxGap = 250 } = this.options;
    const i = Math.min(this.#search(time), this.#samples.length - 1);
    const from = this.#samples[i - 1];
    const to = this.#samples[i];
    if (!from || !to) return to?.value;
    const span = Math.min(to.at - from.at, maxGap);
    const past = time - to.at;
    const ahead = past > 0 ? Math.max(0, Math.min(past, 2 * maxAhead - past)) : past;
    if (ahead === 0) return to.value;
    return ahead <= -span ? from.value : this.blend(from.value, to.value, 1 + ahead / span);
  }

  /** Forgets every update. Call it before adding one that is a jump, such as a respawn. */
  reset(): void {
    this.#samples = [];
  }

  #search(time: number): number {
    let i = this.#samples.length;
    while ((this.#samples[i - 1]?.at ?? NaN) >= time) i--;
    return i;
  }
}

/** Blends two numbers along a straight line. */
export function lerp(a: number, b: number, t: number): number {
  return a + (b - a) * t;
}

/** Returns the room time at which a tick began. Outside a room the rate is 0, and so is the result. */
export function tickTime(tick: number, tickRate: number): number {
  return tickRate > 0 ? (1000 * tick) / tickRate : 0;
}
