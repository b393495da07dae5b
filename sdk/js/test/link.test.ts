import assert from "node:assert/strict";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import WebSocket, { WebSocketServer } from "ws";
import { type Client, connect, dial, encode } from "../src/index.js";
import { bytes, connected, member, next, startCable, startRelay, text, until } from "./fixture.js";

async function wantNumbers(client: Client, count: number): Promise<void> {
  for (let n = 0; n < count; n++) assert.equal(parseInt(text((await next(client, "message")).data)), n);
}

/** Starts a server that answers a first message with this one, or not at all. */
async function mock(t: TestContext, answer: (url: string) => Uint8Array | string | undefined): Promise<string> {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  await once(server, "listening");
  const url = `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
  server.on("connection", (socket) => socket.once("message", () => {
    const message = answer(url);
    if (message !== undefined) socket.send(message);
  }));
  t.after(() => server.close());
  return url;
}

const frame = (...events: unknown[]): Uint8Array => encode({ seq: 1, events });

test("cuts lose and double nothing reliable, in either direction", async (t) => {
  const { url } = await startRelay(t);
  const cable = await startCable(t, url);
  const [a, b] = [await member(t, cable.url), await member(t, url)];
  const count = 2000;
  const received = Promise.all([wantNumbers(a, count), wantNumbers(b, count)]);
  for (let n = 0; n < count; n++) {
    for (const client of [a, b]) await client.send({ data: bytes(String(n)), mode: "ordered" });
    if (n % 10 === 0) await sleep(1);
    if (n % 100 === 55) {
      cable.cut();
      const { resumes } = a.stats();
      await until("the session resumes", () => a.stats().resumes > resumes);
    }
  }
  await received;
  assert.equal(b.room?.members, 2);
});

test("a connection that falls silent is replaced", async (t) => {
  const { url } = await startRelay(t);
  const cable = await startCable(t, url);
  const [a, b] = [await member(t, cable.url), await member(t, url)];
  cable.freeze();
  for (const client of [a, b]) client.trySend({ data: bytes("0"), mode: "ordered" });
  await Promise.all([wantNumbers(a, 1), wantNumbers(b, 1)]);
});

test("a full send queue refuses trySend, makes send wait, and loses nothing", async (t) => {
  const { url } = await startRelay(t);
  const [a, b] = [await member(t, url), await member(t, url)];
  const message = (n: number) => ({ data: bytes(String(n).padEnd(n === 20 ? a.limits.reliable : 100_000)), mode: "ordered" as const });
  let n = 0;
  assert.throws(() => {
    for (; n < 20; n++) a.trySend(message(n));
  }, { reason: "queue_full" });
  const received = wantNumbers(b, 40);
  for (; n < 40; n++) await a.send(message(n));
  await a.leave();
  await received;
});

test("close delivers what was sent, and ends the events", async (t) => {
  const { url } = await startRelay(t);
  const [a, b] = [await member(t, url), await member(t, url)];
  for (let n = 0; n < 2000; n++) a.trySend({ data: bytes(String(n)), mode: "ordered" });
  await a.close();
  await wantNumbers(b, 2000);
  assert.equal((await next(b, "member_left")).reason, "left");
  let last;
  for await (last of a);
  assert.equal(last?.type, "closed");
  await assert.rejects(a.leave(), { reason: "left" });
});

test("a close that cannot deliver everything still gives the seat up", async (t) => {
  const { url } = await startRelay(t, "--upload-rate", "256KiB");
  const [a, b] = [await member(t, url, { sendQueue: 16 << 20 }), await member(t, url)];
  for (let n = 0; n < 200; n++) a.trySend({ data: new Uint8Array(50_000), mode: "ordered" });
  await assert.rejects(a.close(), { reason: "timeout" });
  assert.equal((await next(b, "member_left")).reason, "left");
});

test("an application that reads nothing for a while gets fresh state, and its replies", async (t) => {
  const { url } = await startRelay(t);
  const [a, b] = [await member(t, url), await member(t, url)];
  for (let n = 0; n <= 150; n++) {
    a.setState(0, bytes(String(n)));
    await sleep(20);
  }
  await b.setMemberProperties(0, { ready: "yes" });
  let old = 0;
  while (text((await next(b, "state")).data) !== "150") old++;
  assert.ok(old < 50, `${old} old values came first`);
});

test("of several addresses, the first that has room is taken, with the requests made meanwhile", async (t) => {
  const [full, good] = [await startRelay(t, "--max-sessions", "1"), await startRelay(t)];
  await member(t, full.url);
  const client = connect([await mock(t, () => undefined), full.url, good.url].join(", "), { WebSocket });
  await client.join({ room: "r" });
  assert.equal(client.self, 1);
  await client.close();
  await assert.rejects(dial(full.url, { WebSocket }), { reason: "relay_full" });
});

test("redirects are followed with their ticket, a bounded number of times, and never expose a token", async (t) => {
  const { url } = await startRelay(t);
  const front = await mock(t, () => frame({ op: "redirect", websocket: url, room: "there", ticket: bytes("ticket") }));
  const sent: Buffer[] = [];
  class Tapped extends WebSocket {
    constructor(address: string, protocol: string) {
      super(address.replace("wss:", "ws:"), protocol);
    }
    override send(data: Uint8Array): void {
      sent.push(Buffer.from(data));
      super.send(data);
    }
  }
  const client = await connected(t, front, { WebSocket: Tapped });
  await next(client, "synced");
  assert.equal(client.room?.name, "there");
  assert.ok(sent[1]?.includes("ticket"));

  await assert.rejects(dial(await mock(t, (self) => frame({ op: "redirect", websocket: self })), { WebSocket }), { reason: "too_many_redirects" });
  await assert.rejects(dial(await mock(t, () => frame({ op: "redirect", address: "a:1" })), { WebSocket }), { reason: "unreachable" });
  assert.throws(() => connect(url, { WebSocket, token: "t" }), { reason: "bad_request" });
  await assert.rejects(dial(front.replace("ws:", "wss:"), { WebSocket: Tapped, token: "t" }), { reason: "bad_request" });
});

test("a malformed frame ends the session with a reason", async (t) => {
  for (const bad of ["text", new Uint8Array([0xdd, 0xff, 0xff, 0xff, 0xff]), new Uint8Array(5000).fill(0x91), new Uint8Array([0xc1])]) {
    await assert.rejects(dial(await mock(t, () => bad), { WebSocket }), { reason: "protocol_error" });
  }
  const odd = await mock(t, () => frame(null, 7, [], [9], { op: "later" }, { op: "joined", info: 3 }, { op: "closed", reason: "new_reason" }));
  await assert.rejects(dial(odd, { WebSocket }), { reason: "new_reason" });
});
