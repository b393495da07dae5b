import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { type Client, type Config, connect, decode, encode } from "../src/index.js";

export type Fields = Record<string, unknown>;

/** One connection, whose relay the test plays. */
export class Line extends EventTarget {
  binaryType = "";
  readonly dialledAt = performance.now();
  readonly commands: Fields[] = [];
  closed = false;

  constructor(readonly url: string) {
    super();
  }

  send(data: Uint8Array): void {
    this.commands.push(...decode<Fields[]>(data));
  }

  close(): void {
    this.closed = true;
  }

  /** Returns the client's first command. */
  open(): Fields | undefined {
    this.dispatchEvent(new Event("open"));
    return this.commands[0];
  }

  tell(header: Fields, ...events: unknown[]): void {
    this.dispatchEvent(Object.assign(new Event("message"), { data: encode({ ...header, events }).buffer }));
  }

  cut(reason = ""): void {
    this.dispatchEvent(Object.assign(new Event("close"), { reason }));
  }

  sent(op: string): Fields[] {
    return this.commands.filter((command) => command.op === op);
  }
}

/** Node 20's own mock of setInterval goes on after a callback has cleared its interval. */
function mockTimers(t: TestContext): void {
  interface Interval { next?: ReturnType<typeof setTimeout> }
  t.mock.timers.enable({ apis: ["setTimeout"] });
  t.mock.method(globalThis, "setInterval", (callback: () => void, period: number): Interval => {
    const interval: Interval = {};
    const arm = (): void => {
      interval.next = setTimeout(() => {
        arm();
        callback();
      }, period);
    };
    arm();
    return interval;
  });
  t.mock.method(globalThis, "clearInterval", (interval?: Interval) => clearTimeout(interval?.next));
}

/** A client in virtual time, and the connections that it dials. */
export class Stage {
  readonly client: Client;
  readonly #dialled: Line[] = [];
  #now = 0;
  #seed = 1;

  constructor(private readonly t: TestContext, addresses: string[], config: Config) {
    const dialled = this.#dialled;
    mockTimers(t);
    t.mock.method(performance, "now", () => this.#now);
    t.mock.method(Math, "random", () => (this.#seed = (this.#seed * 75) % 65_537) / 65_537);
    class Dialled extends Line {
      constructor(url: string) {
        super(url);
        dialled.push(this);
      }
    }
    this.client = connect(addresses, { ...config, WebSocket: Dialled as unknown as Config["WebSocket"] });
  }

  wait(milliseconds: number): void {
    for (let n = 0; n < milliseconds; n++) {
      this.#now++;
      this.t.mock.timers.tick(1);
    }
  }

  /** Waits for the next connection, unless the client ends or dials none in 10 s. */
  nextLine(): Line | undefined {
    for (let n = 0; n < 10_000 && this.#dialled.length === 0 && !this.client.error; n++) this.wait(1);
    return this.#dialled.shift();
  }

  line(): Line {
    return this.nextLine() ?? assert.fail(`the client dials no more: ${String(this.client.error)}`);
  }

  /** Returns the unread events in a word or two each. */
  story(): string[] {
    return this.client.poll().map((event) => ("reason" in event ? `${event.type} ${event.reason}` : event.type));
  }
}
