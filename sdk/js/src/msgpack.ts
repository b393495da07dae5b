import { Decoder, Encoder } from "@msgpack/msgpack";

const maxDepth = 32;
const maxValues = 1 << 16;

/** Stands for the key __proto__, which the decoder refuses, and which any member can give a property. */
export const protoKey = "\ud800";

const text = new TextDecoder();
const encoder = new Encoder({ ignoreUndefined: true, maxDepth });
const payloadDecoder = new Decoder();
const frameDecoder = new Decoder({
  keyDecoder: {
    canBeCached: (length) => length === "__proto__".length,
    decode(bytes, at, length) {
      const key = text.decode(bytes.subarray(at, at + length));
      return key === "__proto__" ? protoKey : key;
    },
  },
});

// For each type byte from 0xc0: the bytes of its count, the bytes that follow anyway, and its values per count.
const countBytes = "00001241240000000000000001242424";
const fixedBytes = [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17];
const children = "00000000000000000000000000001122";

/** The decoder allocates whatever an array claims to hold, so every length is first checked against the bytes present. */
function checkShape(bytes: Uint8Array, values: number): void {
  let at = 0;
  const skip = (depth: number): void => {
    if (--values < 0 || depth > maxDepth) throw new RangeError("bad MessagePack: too many or too deeply nested values");
    const code = bytes[at++] ?? 0;
    let count = 0;
    let each = 0;
    if (code >= 0x80 && code < 0xc0) {
      count = code & (code < 0xa0 ? 0x0f : 0x1f);
      each = code < 0x90 ? 2 : code < 0xa0 ? 1 : 0;
    } else if (code >= 0xc0 && code < 0xe0) {
      for (let i = Number(countBytes[code - 0xc0]); i > 0; i--) count = count * 256 + (bytes[at++] ?? 0);
      at += fixedBytes[code - 0xc0] ?? 0;
      each = Number(children[code - 0xc0]);
    }
    if (at + count > bytes.length) throw new RangeError("bad MessagePack: a length exceeds the bytes that are left");
    if (each === 0) at += count;
    for (let i = count * each; i > 0; i--) skip(depth + 1);
  };
  skip(0);
}

/** Returns a value as MessagePack, without the keys whose value is undefined. */
export function encode(value: unknown): Uint8Array<ArrayBuffer> {
  return encoder.encode(value);
}

/**
 * Reads one MessagePack value that may be hostile. It throws on wrong lengths, trailing bytes, nesting
 * deeper than 32, more than 65,536 values and the key __proto__. With a guard, it also throws on what that refuses.
 */
export function decode<T = unknown>(data: Uint8Array, guard?: (value: unknown) => value is T): T {
  checkShape(data, maxValues);
  const value = payloadDecoder.decode(data);
  if (guard && !guard(value)) throw new TypeError("the value is not of the expected type");
  return value as T;
}

export function decodeFrame(data: Uint8Array): unknown {
  checkShape(data, data.length);
  return frameDecoder.decode(data);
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
