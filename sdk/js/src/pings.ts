import type { RelayError } from "./error.js";
import { type Fields, numberOf } from "./wire.js";

/** Older pings are taken for lost. */
const maxUnanswered = 64;

interface Echo {
  resolve(rtt: number): void;
  reject(error: RelayError): void;
}

/** Measures the round trip. */
export class Pings {
  rtt = 0;
  jitter = 0;
  /** What went stale at the relay, as its last pong said. */
  droppedByRelay = 0;
  #lastID = 0;
  readonly #unanswered = new Map<number, { at: number; echo?: Echo }>();

  begin(now: number, size: number, echo?: Echo): Fields {
    this.#unanswered.set(++this.#lastID, { at: now, echo });
    this.#unanswered.delete(this.#lastID - maxUnanswered);
    return { op: "ping", id: this.#lastID, data: size ? new Uint8Array(size) : undefined };
  }

  /** Returns the pong's round trip, unless its ping is forgotten. */
  answer(now: number, pong: Fields): number | undefined {
    const ping = this.#unanswered.get(numberOf(pong.id));
    if (!ping) return undefined;
    this.#unanswered.delete(numberOf(pong.id));
    const rtt = now - ping.at;
    this.rtt ||= rtt;
    this.jitter += (Math.abs(rtt - this.rtt) - this.jitter) / 4;
    this.rtt += (rtt - this.rtt) / 4;
    this.droppedByRelay = numberOf(pong.dropped);
    ping.echo?.resolve(rtt);
    return rtt;
  }

  fail(error: RelayError): void {
    for (const { echo } of this.#unanswered.values()) echo?.reject(error);
    this.#unanswered.clear();
  }
}
