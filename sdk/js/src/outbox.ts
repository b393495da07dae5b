import { encode } from "./msgpack.js";
import { type Fields, listOf } from "./wire.js";

/** What may be under way when a command begins. The relay holds 1 MiB and one message. */
const credit = 256 << 10;
const commandCost = 256;
/** Keeps a WebSocket message within the relay's limits on bytes and commands. */
const maxBatchCost = 32 << 10;

export type Kind = "request" | "state" | "reliable" | "unreliable";

interface Command {
  kind: Kind;
  fields: Fields;
  bytes: Uint8Array;
  cost: number;
  /** When it was queued, and then when it was sent. */
  at: number;
  name?: string;
}

const nameOf = (origin: unknown, key: unknown): string => `${Number(origin)}/${Number(key)}`;

/** Holds commands until the relay has taken them. While they wait, newer state replaces older. */
export class Outbox {
  dropped = 0;
  /** The cost of what is not taken, by kind. */
  readonly held: Record<Kind, number> = { request: 0, state: 0, reliable: 0, unreliable: 0 };
  readonly #unsentState = new Map<string, Command>();
  #unsent: Command[] = [];
  #sent: Command[] = [];
  #sentCost = 0;
  #taken = 0;

  get unsentStateKeys(): number {
    return this.#unsentState.size;
  }

  push(now: number, kind: Kind, fields: Fields): void {
    const name = "key" in fields ? nameOf(fields.origin, fields.key) : "";
    const earlier = kind === "state" ? this.#unsentState.get(name) : undefined;
    fields.options ??= earlier?.fields.options;
    const bytes = encode(fields);
    const cost = commandCost + bytes.length + 8 * listOf(fields.members ?? fields.groups ?? fields.entries).length;
    const command = { kind, fields: { options: fields.options }, bytes, cost, at: now, name };
    this.held[kind] += cost - (earlier?.cost ?? 0);
    if (earlier) {
      Object.assign(earlier, command);
      return;
    }
    this.#unsent.push(command);
    // No write may cross a request about its entry.
    if (kind === "state") this.#unsentState.set(name, command);
    else this.#unsentState.delete(name);
    const entries = listOf(fields.entries);
    for (let i = 0; i < entries.length; i += 2) this.#unsentState.delete(nameOf(entries[i], entries[i + 1]));
  }

  /** Drops the unreliable messages that were queued before a time. */
  expire(before: number): void {
    if (this.held.unreliable > 0) this.dropped += this.#remove((c) => c.kind === "unreliable" && c.at < before);
  }

  /** Drops what was meant for a room that the client is no longer in. */
  leaveRoom(): void {
    this.#remove((c) => c.kind !== "request");
    this.#unsentState.clear();
  }

  #remove(unwanted: (command: Command) => boolean): number {
    const before = this.#unsent.length;
    this.#unsent = this.#unsent.filter((command) => {
      if (!unwanted(command)) return true;
      this.held[command.kind] -= command.cost;
      return false;
    });
    return before - this.#unsent.length;
  }

  /** Returns the commands of one message; none while an earlier one has been under way for longer than patience. */
  release(now: number, patience: number): Uint8Array[] {
    const batch: Uint8Array[] = [];
    if (now - (this.#sent[0]?.at ?? now) > patience) return batch;
    let cost = 0;
    for (const command of this.#unsent) {
      if (this.#sentCost >= credit || (cost > 0 && cost + command.cost > maxBatchCost)) break;
      if (command.name && this.#unsentState.get(command.name) === command) this.#unsentState.delete(command.name);
      command.at = now;
      cost += command.cost;
      this.#sentCost += command.cost;
      this.#sent.push(command);
      batch.push(command.bytes);
    }
    this.#unsent.splice(0, batch.length);
    return batch;
  }

  /** Takes the relay's count of the commands that it has taken. */
  confirm(taken: number): void {
    for (const command of this.#sent.splice(0, taken - this.#taken)) {
      this.#sentCost -= command.cost;
      this.held[command.kind] -= command.cost;
      this.#taken++;
    }
  }

  /** Makes what the last connection did not deliver ready for the next. */
  rewind(): void {
    this.#unsent = [...this.#sent, ...this.#unsent];
    this.#sent = [];
    this.#sentCost = 0;
  }
}
