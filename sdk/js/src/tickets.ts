import type { Config, Room, SeatStorage } from "./vocabulary.js";
import { type Fields, fieldsOf, textOf } from "./wire.js";

const ticketForm = /^[!-~]{1,64}$/;

/** Keeps the ticket of the client's seat where the next page finds it. */
export class Tickets {
  #ticket = "";
  #keys: string[] = [];

  constructor(private readonly config: Config) {}

  /** Returns the ticket that an earlier page left for this join. The client's own is no use: it would stay where it is. */
  find(join: Fields): string | undefined {
    const ticket = this.#use((storage) => storage.getItem(this.#keyOf(join)));
    return ticket && ticket !== this.#ticket && ticketForm.test(ticket) ? ticket : undefined;
  }

  /** The next page may ask as this one did, or by the name or the code that this one has learned. */
  keep(join: Fields, room: Room): void {
    this.forget();
    if (!room.seat) return;
    const ways = [{ room: room.name }, { code: room.code }, ...(join.seat ? [] : [join])];
    this.#ticket = room.seat;
    this.#keys = ways.map((way) => this.#keyOf(way));
    for (const key of this.#keys) this.#use((storage) => storage.setItem(key, room.seat));
  }

  /** Removes the client's own ticket. */
  forget(): void {
    for (const key of this.#keys.splice(0)) this.#remove(key, this.#ticket);
  }

  /** Removes a ticket that was refused, so that it is not counted as a wrong guess again. */
  discard(join: Fields, ticket: string): void {
    this.#remove(this.#keyOf(join), ticket);
  }

  /** A later ticket stays: it is that of another page with the same storage. */
  #remove(key: string, ticket: string): void {
    this.#use((storage) => {
      if (storage.getItem(key) === ticket) storage.removeItem(key);
    });
  }

  #keyOf({ room, code, how, filter }: Fields): string {
    const { game = "", version = "" } = this.config;
    const isNamed = room || code;
    const way = isNamed ? [textOf(room), textOf(code)] : [textOf(how), Object.entries(fieldsOf(filter)).sort()];
    return `tickrelay seat ${JSON.stringify([game, version, ...way])}`;
  }

  /** Storage that is blocked or full costs the seat at a reload, and nothing else. */
  #use<T>(action: (storage: SeatStorage) => T): T | undefined {
    const { seatStorage } = this.config;
    try {
      const storage = typeof seatStorage === "function" ? seatStorage() : seatStorage;
      return storage && action(storage);
    } catch {
      return undefined;
    }
  }
}
