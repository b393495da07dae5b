import { RoomClock } from "./clock.js";
import { RelayError } from "./error.js";
import { Inbox } from "./inbox.js";
import { Link, type Meter } from "./link.js";
import { type Mirror, mirrored } from "./mirror.js";
import { encode } from "./msgpack.js";
import { type Kind, Outbox } from "./outbox.js";
import { Pings } from "./pings.js";
import type { Config } from "./vocabulary.js";
import { type Fields, controlEventOf, dataEventOf, errorOf, fieldsOf, limitsOf, numberOf, textOf } from "./wire.js";

const maxRedirects = 4;
const maxRequests = 4096;
const maxRequestSize = (32 << 10) - 64;
const closeLinger = 3000;
/** How long commands may be under way, beyond a round trip, before later ones wait where they can be replaced. */
const uploadLag = 250;
const worthAnotherAddress = ["unreachable", "relay_full", "address_limit", "shutdown"];

interface Call {
  fields: Fields;
  resolve(reply: Fields): void;
  reject(error: RelayError): void;
}

const changesRoom = ({ fields }: Call): boolean => fields.op === "join" || fields.op === "leave";

/** Connects, follows redirects, and turns frames into events. */
export class Session {
  readonly inbox = new Inbox();
  readonly pings = new Pings();
  readonly meter: Meter = { bytesSent: 0, bytesReceived: 0, resumes: 0 };
  outbox = new Outbox();
  limits = limitsOf({});
  link?: Link;
  room?: Mirror;
  clock?: RoomClock;
  error?: RelayError;
  connected = false;
  /** The bytes that the relay has taken and its room has not. */
  queued = 0;

  readonly #calls = new Map<number, Call>();
  readonly #Socket: NonNullable<Config["WebSocket"]>;
  readonly #connectBy: number;
  #addresses: string[];
  #lastCall = 0;
  #roomChanges = 0;
  #redirects = 0;
  #acknowledged = 0;
  #closing = false;
  #flushing = false;
  #deadline?: ReturnType<typeof setTimeout>;
  #waiters = new Set<() => void>();

  constructor(addresses: readonly string[], readonly config: Config) {
    const Socket = config.WebSocket ?? (globalThis as Pick<Config, "WebSocket">).WebSocket;
    if (!Socket) throw new RelayError("bad_request", "there is no global WebSocket: pass one as config.WebSocket");
    if (addresses.length === 0) throw new RelayError("bad_request", "no address");
    for (const address of addresses) this.#checkAddress(address);
    this.#Socket = Socket;
    this.#addresses = [...addresses];
    this.#connectBy = performance.now() + this.#connectTimeout;
    this.#tryNextAddress();
  }

  get #connectTimeout(): number {
    return this.config.connectTimeout ?? 5000;
  }

  #checkAddress(address: string): void {
    if (!/^wss?:\/\/[^\s/]/.test(address)) throw new RelayError("bad_request", `address "${address}": want ws://host:port or wss://host/path`);
    if (this.config.token && !this.config.allowUnpinnedToken && !address.startsWith("wss:")) {
      throw new RelayError("bad_request", `a token goes only over wss://, not to ${address}`);
    }
  }

  #tryNextAddress(): void {
    const share = (this.#connectBy - performance.now()) / this.#addresses.length;
    this.#open(this.#addresses.shift() ?? "", share);
  }

  /** Begins a session with a relay, and asks it whatever is unanswered. */
  #open(url: string, patience: number, ticket?: unknown): void {
    const { name, game, version, token, data } = this.config;
    this.#dropLink();
    for (const call of this.#calls.values()) this.outbox.push(0, "request", call.fields);
    this.#deadline = setTimeout(() => this.#fail(new RelayError("unreachable", `no answer from ${url} in time`)), patience);
    const link: Link = new Link(url, { op: "connect", name, game, version, token, data, ticket }, this.#Socket, this.meter, {
      frame: (header, events, fresh) => this.#receive(link, header, events, fresh),
      beat: () => this.ping(),
      failed: (error) => this.#fail(error),
    });
    this.link = link;
  }

  #dropLink(): void {
    clearTimeout(this.#deadline);
    this.link?.close();
    this.link = this.room = this.clock = undefined;
    this.outbox = new Outbox();
    this.#acknowledged = this.queued = 0;
  }

  #fail(error: RelayError): void {
    if (!this.connected && this.#addresses.length > 0 && worthAnotherAddress.includes(error.reason)) this.#tryNextAddress();
    else this.#end(error);
  }

  #end(error: RelayError): void {
    if (this.error) return;
    this.error = error;
    this.#dropLink();
    for (const call of this.#calls.values()) call.reject(error);
    this.#calls.clear();
    this.pings.fail(error);
    this.inbox.push(performance.now(), { type: "closed", reason: error.reason, detail: error.detail });
    this.#wake();
  }

  #receive(link: Link, header: Fields, events: unknown[], fresh: boolean): void {
    const now = performance.now();
    this.outbox.confirm(numberOf(header.taken));
    this.queued = numberOf(header.queued);
    if (fresh) {
      this.outbox.rewind();
      this.#acknowledged = link.seq;
      this.ping(); // which also retires the secret that was used
    }
    for (const item of events) {
      const event = Array.isArray(item) ? dataEventOf(item) : controlEventOf(fieldsOf(item));
      if (event) this.inbox.push(now, event);
      if (!Array.isArray(item)) this.#control(now, link, fieldsOf(item));
      if (link !== this.link) return;
    }
    if (this.inbox.overflowing) throw new RelayError("too_slow", "the application does not read its events");
    this.flush();
    this.#wake();
  }

  #control(now: number, link: Link, c: Fields): void {
    this.room = mirrored(this.room, c);
    switch (c.op) {
      case "connected":
        clearTimeout(this.#deadline);
        this.limits = limitsOf(c.limits);
        link.seatTime = this.limits.timeout;
        if (!this.connected) this.inbox.push(now, { type: "connected", user: textOf(c.user) });
        this.connected = true;
        break;
      case "joined":
        this.clock = new RoomClock(now, numberOf(c.time_us) / 1000, this.room?.tickRate ?? 1);
        this.#redirects = 0;
        this.ping();
        break;
      case "left":
        this.clock = undefined;
        this.outbox.leaveRoom();
        break;
      case "pong": {
        const rtt = this.pings.answer(now, c);
        if (rtt === undefined || !this.clock || c.instance !== this.room?.instance) break;
        this.clock.sample(now, numberOf(c.time_us) / 1000, rtt);
        if (!this.clock.settled) this.ping();
        break;
      }
      case "reply": {
        const call = this.#calls.get(numberOf(c.id));
        this.#calls.delete(numberOf(c.id));
        if (call && changesRoom(call)) [this.#roomChanges, this.#redirects] = [this.#roomChanges - 1, 0];
        if (c.reason) call?.reject(errorOf(c));
        else call?.resolve(c);
        break;
      }
      case "redirect":
        this.#follow(now, c);
        break;
      case "closed":
        this.#fail(errorOf(c));
    }
  }

  #follow(now: number, redirect: Fields): void {
    const url = textOf(redirect.websocket);
    if (this.#closing) throw new RelayError("redirected");
    if (++this.#redirects > maxRedirects) throw new RelayError("too_many_redirects", `redirected more than ${maxRedirects} times`);
    if (!url) throw new RelayError("unreachable", `redirected to ${textOf(redirect.address)}, which names no WebSocket address`);
    this.#checkAddress(url);
    if (this.room) this.inbox.push(now, { type: "left", reason: "redirected", detail: "" });
    if (redirect.room && this.#roomChanges === 0) {
      this.request({ op: "join", room: redirect.room }).catch((error: unknown) => {
        if (!this.error) this.#end(error as RelayError); // nobody waits for this join, and it must not fail in silence
      });
    }
    this.#open(url, this.#connectTimeout, redirect.ticket);
    this.#wake();
  }

  ping(size = 0, echo?: Parameters<Pings["begin"]>[2]): void {
    if (this.link?.ready) this.link.send([encode(this.pings.begin(performance.now(), size, echo))]);
    else echo?.reject(this.error ?? new RelayError("timeout", "there is no connection"));
  }

  request(fields: Fields): Promise<Fields> {
    return new Promise((resolve, reject) => {
      if (this.error) throw this.error;
      if (this.#calls.size >= maxRequests) throw new RelayError("queue_full", `${maxRequests} requests are unanswered`);
      if (encode(fields).length > maxRequestSize) throw new RelayError("message_too_large", "a request has at most 32 KiB");
      const call = { fields: { ...structuredClone(fields), id: ++this.#lastCall }, resolve, reject };
      this.#calls.set(this.#lastCall, call);
      if (changesRoom(call)) this.#roomChanges++;
      this.queue("request", call.fields);
    });
  }

  /** Throws unless messages and state may be sent. */
  checkInRoom(): void {
    if (this.error) throw this.error;
    if (!this.room || this.#roomChanges > 0 || this.#closing) throw new RelayError("not_in_room", "join a room first");
  }

  /** What one task queues leaves in one message. */
  queue(kind: Kind, fields: Fields): void {
    this.outbox.push(performance.now(), kind, fields);
    if (this.#flushing) return;
    this.#flushing = true;
    queueMicrotask(() => {
      this.#flushing = false;
      this.flush();
    });
  }

  flush(): void {
    const { link, outbox } = this;
    const now = performance.now();
    outbox.expire(now - this.limits.unreliableTTL);
    if (!link?.ready || !link.seatTime) return;
    this.acknowledge(now);
    for (let batch; (batch = outbox.release(now, this.pings.rtt + uploadLag)).length > 0; ) link.send(batch);
  }

  /** Withholding acknowledgements is what makes the relay keep data back. A reply must get through, though. */
  acknowledge(now: number): void {
    const { link } = this;
    if (link?.ready && link.seq > this.#acknowledged && (this.#calls.size > 0 || this.#closing || !this.inbox.behind(now))) {
      link.send([encode({ op: "ack", seq: (this.#acknowledged = link.seq) })]);
    }
  }

  /** Resolves after the next frame, or the end of the session. */
  changed(signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = (): void => {
        this.#waiters.delete(wake);
        reject(signal?.reason as Error);
      };
      const wake = (): void => {
        signal?.removeEventListener("abort", abort);
        resolve();
      };
      signal?.addEventListener("abort", abort, { once: true });
      this.#waiters.add(wake);
    });
  }

  #wake(): void {
    for (const wake of this.#waiters) wake();
    this.#waiters.clear();
  }

  async close(): Promise<void> {
    if (this.error) return;
    const { reliable, state } = this.outbox.held;
    if (!this.link?.seatTime || (!this.link.ready && reliable + state + this.queued === 0)) {
      this.#end(new RelayError("left"));
      return;
    }
    if (!this.#closing) {
      this.#closing = true;
      this.queue("request", { op: "close" });
      this.#deadline = setTimeout(() => this.#end(new RelayError("timeout", "closed before the relay had taken everything")), closeLinger);
    }
    const error = await this.#ended();
    if (error.reason !== "left") throw error;
  }

  async #ended(): Promise<RelayError> {
    while (!this.error) await this.changed();
    return this.error;
  }
}
