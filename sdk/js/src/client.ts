import { RelayError, checkRange } from "./error.js";
import type { RelayEvent } from "./event.js";
import { Session } from "./session.js";
import type {
  Clock, Config, JoinRequest, Limits, ListRequest, Message, Properties, Room, RoomChange, RoomInfo, StateID, StateOptions, Stats,
} from "./vocabulary.js";
import {
  type Fields, changeFields, checkData, entriesField, infoOf, isReliable, listOf, maxGroup, maxMember, optionFields, sendCommand,
  stateFields, stateOptionFields, textOf, unsupported,
} from "./wire.js";

const maxUnreliable = 1 << 20;
/** A host may inherit more entries than it could create. */
const inheritedKeys = 1 << 16;
const maxEcho = 1200;
const echoTimeout = 2000;

let sessionOf: (client: Client) => Session;

function memberField(member: number): Fields {
  checkRange("member", maxMember, member);
  return { member };
}

function groupsField(groups: number[]): Fields {
  checkRange("group", maxGroup, ...groups);
  return { groups };
}

/**
 * A session with a relay. Calls throw or reject with a {@link RelayError}. Requests are carried out in the
 * order in which they were made. A cut connection is resumed by itself, and a room that outlives its relay's process is
 * followed, with nothing reliable lost or doubled.
 */
export class Client implements AsyncIterable<RelayEvent> {
  readonly #session: Session;
  #rates = { at: performance.now(), sent: 0, received: 0, uploadRate: 0, downloadRate: 0 };

  static {
    sessionOf = (client) => client.#session;
  }

  /** The same as {@link connect}. */
  constructor(address: string | readonly string[], config: Config = {}) {
    this.#session = new Session((typeof address === "string" ? address.split(",") : address).map((one) => one.trim()), { ...config });
  }

  /** Why the session ended; undefined while it goes on. */
  get error(): RelayError | undefined {
    return this.#session.error;
  }

  /** The client's room, which changes in place; undefined outside one. */
  get room(): Readonly<Room> | undefined {
    return this.#session.room;
  }

  /** The client's member ID, or 0 outside a room. */
  get self(): number {
    return this.room?.self ?? 0;
  }

  /** The relay's limits, or the defaults until it has accepted the client. */
  get limits(): Readonly<Limits> {
    return this.#session.limits;
  }

  /** Returns every waiting event. If none is read for 250 ms, the relay holds further data back, and keeps it fresh. */
  poll(): RelayEvent[] {
    const now = performance.now();
    const events: RelayEvent[] = [];
    for (let event; (event = this.#session.inbox.take(now)); ) events.push(event);
    this.#session.acknowledge(now);
    return events;
  }

  /** Waits for an event. When the session has ended and all earlier events are read, it rejects with why. */
  async next(signal?: AbortSignal): Promise<RelayEvent> {
    const session = this.#session;
    for (;;) {
      const event = session.inbox.take(performance.now());
      session.acknowledge(performance.now());
      if (event && event.type !== "closed") return event;
      if (session.error) throw session.error;
      await session.changed(signal);
    }
  }

  /** Yields each event, up to and including "closed". */
  async *[Symbol.asyncIterator](): AsyncGenerator<RelayEvent, void> {
    for (;;) {
      const event = await this.next().catch((error: unknown): RelayEvent => {
        const { reason, detail } = error as RelayError;
        return { type: "closed", reason, detail };
      });
      yield event;
      if (event.type === "closed") return;
    }
  }

  /** Queues a copy of the message, and throws "queue_full" if there is no room. It leaves when the current task ends. */
  trySend(message: Message): void {
    if (!this.#offer(message)) throw new RelayError("queue_full", "the link or a receiver is slower than this sender");
  }

  /** The same, but waits while the send queue is full. */
  async send(message: Message, signal?: AbortSignal): Promise<void> {
    while (!this.#offer(message)) await this.#session.changed(signal);
  }

  #offer(message: Message): boolean {
    const session = this.#session;
    session.checkInRoom();
    const command = sendCommand(message, session.limits);
    const reliable = isReliable(message.mode);
    const waiting = reliable ? session.outbox.held.reliable + session.queued : session.outbox.held.unreliable;
    const limit = reliable ? (session.config.sendQueue ?? 1 << 20) : maxUnreliable;
    if (waiting > 0 && waiting + message.data.length > limit) {
      session.flush(); // which drops what is stale
      return false;
    }
    session.queue(reliable ? "reliable" : "unreliable", command);
    return true;
  }

  /** Writes the value of one of the client's own keys. It replaces a value that is not sent yet. */
  setState(key: number, data: Uint8Array): void {
    this.writeState({ origin: this.self, key }, data);
  }

  /** The same for any entry that the client owns. Options hold from now on. A write to another's entry draws a "notice". */
  writeState(id: StateID, data: Uint8Array, options?: StateOptions): void {
    const session = this.#session;
    session.checkInRoom();
    checkData(data, session.limits.stateValue);
    if (options?.hostOwned && !session.relayHasSeats) throw unsupported();
    if (session.outbox.unsentStateKeys > session.limits.stateKeys + inheritedKeys) {
      throw new RelayError("state_limit", `a member owns at most ${session.limits.stateKeys} state entries`);
    }
    session.queue("state", { op: "state", ...stateFields(id), data, options: options && stateOptionFields(options) });
  }

  /** Sends what is queued now, and not when the current task ends. */
  flush(): void {
    this.#session.flush();
  }

  async #ask(op: string, fields: () => Fields): Promise<void> {
    await this.#session.request({ op, ...fields() });
  }

  /**
   * Enters a room. A member of another room leaves it only if the new one admits it. Until the answer, sending throws.
   * With seatStorage, it first tries the seat that an earlier page had there.
   */
  join({ room, code, how, password, options = {}, filter, properties, data, seat, rejoin }: JoinRequest): Promise<void> {
    const reclaim = { seat: seat || undefined, rejoin: rejoin || undefined };
    return this.#ask("join", () => ({ room, code, how, password, options: optionFields(options), filter, properties, data, ...reclaim }));
  }

  /** Gives up the seat, and keeps the session. When it resolves, the relay holds all that was sent reliably. */
  leave(): Promise<void> {
    return this.#ask("leave", () => ({}));
  }

  /** Returns a page of the rooms of the client's game and version, and the cursor of the next page or "". */
  async list({ filter, cursor, limit = 0 }: ListRequest = {}): Promise<{ rooms: RoomInfo[]; cursor: string }> {
    checkRange("limit", maxMember, limit);
    const reply = await this.#session.request({ op: "list", filter, cursor, limit });
    return { rooms: listOf(reply.rooms).map(infoOf), cursor: textOf(reply.cursor) };
  }

  /** Unless every property in expect has that value, nothing changes and it rejects with "conflict". */
  setRoomProperties(changes: Properties, expect?: Properties): Promise<void> {
    return this.#ask("set_room", () => ({ properties: changes, expect }));
  }

  /** The same for a member: the client itself, which 0 also stands for, or anyone if the client is the host. */
  setMemberProperties(member: number, changes: Properties, expect?: Properties): Promise<void> {
    return this.#ask("set_member", () => ({ ...memberField(member), properties: changes, expect }));
  }

  /** Changes the room's settings that are given. Only the host may. */
  configure(change: RoomChange): Promise<void> {
    return this.#ask("configure", () => ({ change: changeFields(change) }));
  }

  /** Makes another member the host. Only the host may. */
  setHost(member: number): Promise<void> {
    return this.#ask("set_host", () => memberField(member));
  }

  /** Takes a member out of the room, and tells it why. Only the host may. */
  kick(member: number, detail = ""): Promise<void> {
    return this.#ask("kick", () => ({ ...memberField(member), detail }));
  }

  /** Kicks, and keeps the member's user, or else its address, out of the room. */
  ban(member: number, detail = ""): Promise<void> {
    return this.#ask("kick", () => ({ ...memberField(member), detail, ban: true }));
  }

  /** Joins interest groups. Their current state follows. */
  subscribe(...groups: number[]): Promise<void> {
    return this.#ask("subscribe", () => groupsField(groups));
  }

  /** Leaves interest groups. A "state_removed" event follows for each of their entries. */
  unsubscribe(...groups: number[]): Promise<void> {
    return this.#ask("unsubscribe", () => groupsField(groups));
  }

  /** Removes an entry that the client owns. */
  deleteState(id: StateID): Promise<void> {
    return this.#ask("delete_state", () => stateFields(id));
  }

  /** Removes up to 2,048 entries. Those that do not exist are passed over; if one is another's, none is removed. */
  deleteStates(ids: readonly StateID[]): Promise<void> {
    return this.#ask("delete_states", () => entriesField(ids));
  }

  /** Makes another member the owner of an entry that the client owns. */
  giveState(id: StateID, to: number): Promise<void> {
    return this.#ask("give_state", () => ({ ...stateFields(id), ...memberField(to) }));
  }

  /** Takes a claimable entry from its owner. Of many who claim at once one wins, and the others get "conflict". */
  claimState(id: StateID, owner: number): Promise<void> {
    return this.#ask("claim_state", () => ({ ...stateFields(id), ...memberField(owner) }));
  }

  /** Reads the room's clock. Outside a room it is zero. */
  clock(): Clock {
    const { clock } = this.#session;
    const time = clock?.time(performance.now()) ?? 0;
    const tickRate = clock?.tickRate ?? 0;
    return { time, tick: Math.floor((time * tickRate) / 1000), tickRate };
  }

  /** Returns when to send next, as a performance.now(), so as to reach the relay just before the tick that it also returns. */
  nextSend(): { at: number; tick: number } {
    const { clock, pings } = this.#session;
    return clock?.nextSend(performance.now(), pings.rtt, pings.jitter) ?? { at: performance.now(), tick: 0 };
  }

  stats(): Stats {
    const { meter, pings, inbox, outbox, queued, link } = this.#session;
    const { at, sent, received } = this.#rates;
    const seconds = (performance.now() - at) / 1000;
    if (seconds >= 0.5) {
      this.#rates = {
        at: performance.now(), sent: meter.bytesSent, received: meter.bytesReceived,
        uploadRate: Math.round((meter.bytesSent - sent) / seconds), downloadRate: Math.round((meter.bytesReceived - received) / seconds),
      };
    }
    return {
      ...meter, rtt: pings.rtt, jitter: pings.jitter, uploadRate: this.#rates.uploadRate, downloadRate: this.#rates.downloadRate,
      sendQueue: Object.values(outbox.held).reduce((sum, cost) => sum + cost, queued), receiveQueue: inbox.length,
      dropped: inbox.dropped + outbox.dropped + pings.droppedByRelay, resuming: !!link?.seatTime && !link.ready,
    };
  }

  /** Measures one round trip in milliseconds, with up to 1,200 bytes each way. After 2 s it rejects with "timeout". */
  echo(size = 0): Promise<number> {
    let timer: ReturnType<typeof setTimeout>;
    return new Promise<number>((resolve, reject) => {
      checkRange("size", maxEcho, size);
      timer = setTimeout(() => reject(new RelayError("timeout", "the echo was lost")), echoTimeout);
      this.#session.ping(size, { resolve, reject });
    }).finally(() => clearTimeout(timer));
  }

  /** Carries the session over to a new connection. The client does so by itself after 3 s of silence; a page that knows can be quicker. */
  move(): void {
    this.#session.move();
  }

  /** Gives up the seat and ends the session. It rejects if the relay has not taken all that was reliable within 3 s. */
  close(): Promise<void> {
    return this.#session.close();
  }
}

/**
 * Begins to connect, and returns at once. A "connected" or "closed" event follows, and requests may be made meanwhile.
 * Of several ws:// or wss:// addresses, in a list or with commas, it takes the first that is reachable and has room.
 */
export function connect(address: string | readonly string[], config?: Config): Client {
  return new Client(address, config);
}

/** The same, but waits until the relay has accepted the client. */
export async function dial(address: string | readonly string[], config?: Config): Promise<Client> {
  const client = connect(address, config);
  const session = sessionOf(client);
  while (!session.connected) {
    if (session.error) throw session.error;
    await session.changed();
  }
  return client;
}
