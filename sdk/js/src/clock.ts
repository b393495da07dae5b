const keptSamples = 8;
/** Covers the timers at both ends; a browser's are coarse. */
const sendMargin = 4;

interface Sample {
  /** The local time of the room's tick 0. */
  origin: number;
  rtt: number;
}

/** Estimates the room's time from the recent ping with the shortest round trip, which queues distorted least. */
export class RoomClock {
  #samples: Sample[] = [];
  #best: Sample;
  #latest = 0;

  constructor(now: number, roomTime: number, readonly tickRate: number) {
    this.#best = { origin: now - roomTime, rtt: 0 };
  }

  get settled(): boolean {
    return this.#samples.length >= keptSamples / 2;
  }

  /** Samples from another process may be off. The estimate stands until the next one. */
  forgetSamples(): void {
    this.#samples = [];
  }

  sample(now: number, roomTime: number, rtt: number): void {
    this.#samples = [...this.#samples.slice(1 - keptSamples), { origin: now - rtt / 2 - roomTime, rtt }];
    this.#best = this.#samples.reduce((best, sample) => (sample.rtt < best.rtt ? sample : best));
  }

  time(now: number): number {
    return (this.#latest = Math.max(this.#latest, now - this.#best.origin));
  }

  nextSend(now: number, rtt: number, jitter: number): { at: number; tick: number } {
    const period = 1000 / this.tickRate;
    const lead = Math.max(rtt, this.#best.rtt) / 2 + 2 * jitter + sendMargin;
    // A caller who has just sent at such a moment wants the next one, though the estimate may have moved since.
    const tick = Math.floor((now + lead + period / 8 - this.#best.origin) / period) + 1;
    return { at: this.#best.origin + tick * period - lead, tick };
  }
}
