import { Encoder } from "@msgpack/msgpack";
import { type ReadRules, maxDepth, read } from "./reader.js";

const encoder = new Encoder({ ignoreUndefined: true, maxDepth });
const payloadRules: ReadRules = { maxValues: 1 << 16, allowProtoKey: false };
/** Any member can name a property __proto__, and that must not end the others' sessions. */
const frameRules: ReadRules = { maxValues: Infinity, allowProtoKey: true };

/** Returns a value as MessagePack, without the keys whose value is undefined. */
export function encode(value: unknown): Uint8Array<ArrayBuffer> {
  return encoder.encode(value);
}

/**
 * Reads one MessagePack value that may be hostile. It throws on wrong lengths, trailing bytes, nesting
 * deeper than 32, more than 65,536 values and the key __proto__. With a guard, it also throws on what that refuses.
 */
export function decode<T = unknown>(data: Uint8Array, guard?: (value: unknown) => value is T): T {
  const value = read(data, payloadRules);
  if (guard && !guard(value)) throw new TypeError("the value is not of the expected type");
  return value as T;
}

export function decodeFrame(data: Uint8Array): unknown {
  return read(data, frameRules);
}

/** Returns the array of at most 65,535 values that are encoded already. */
export function joinEncoded(values: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const joined = new Uint8Array(values.reduce((size, value) => size + value.length, 3));
  joined.set([0xdc, values.length >> 8, values.length & 0xff]);
  let at = 3;
  for (const value of values) {
    joined.set(value, at);
    at += value.length;
  }
  return joined;
}
