import WebSocket from "ws";
import { decode, encode } from "../src/index.js";

/** Takes the feature bits out of a connection, in both directions, so that each end takes the other for the first release. */
export class WithoutSeats extends WebSocket {
  override send(data: Uint8Array): void {
    super.send(encode(decode<object[]>(data).map((command) => ({ ...command, features: undefined }))));
  }

  override emit(type: string, ...args: unknown[]): boolean {
    if (type !== "message") return super.emit(type, ...args);
    const frame = decode<{ events?: { features?: number }[] }>(new Uint8Array(args[0] as ArrayBuffer));
    for (const event of frame.events ?? []) delete event.features;
    return super.emit(type, encode(frame).buffer, ...args.slice(1));
  }
}
