import { decode, encode } from "./msgpack.js";
import type { Message, Mode } from "./vocabulary.js";

/** Checks a value from another member, who may have sent anything: NaN, a missing field, another type. */
export type Guard<T> = (value: unknown) => value is T;

/** A channel whose messages are MessagePack values of one type. */
export interface Channel<T> {
  readonly number: number;
  /** Returns the value as a message on the channel. Set its target or its urgency before sending it. */
  message(value: T): Message;
  /** Reads the data of a message on the channel, and throws if it is not a T. */
  decode(data: Uint8Array): T;
}

/** A tag and the value that goes with it. */
export type Tagged<Types> = { [Tag in keyof Types]: [Tag, Types[Tag]] }[keyof Types];

export function channel<T>(number: number, mode: Mode, guard: Guard<T>): Channel<T> {
  return {
    number,
    message(value) {
      if (!guard(value)) throw new TypeError(`channel ${number} does not take this value`);
      return { data: encode(value), mode, channel: number };
    },
    decode: (data) => decode(data, guard),
  };
}

/** Describes a channel of several types. Each message is [tag, value], as in the Go package client/typed. */
export function taggedChannel<Types>(number: number, mode: Mode, guards: { [Tag in keyof Types]: Guard<Types[Tag]> }): Channel<Tagged<Types>> {
  const byTag = new Map<unknown, Guard<unknown>>(Object.entries(guards));
  return channel(number, mode, (pair): pair is Tagged<Types> => Array.isArray(pair) && pair.length === 2 && !!byTag.get(pair[0])?.(pair[1]));
}
