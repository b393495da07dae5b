import assert from "node:assert/strict";
import { test } from "node:test";
import { type Mode, type Target, tickTime } from "../src/index.js";
import { bytes, connected, member, next, startRelay, text, until } from "./fixture.js";

test("every mode, channel and target", async (t) => {
  const { url } = await startRelay(t);
  const [a, b, c] = [await member(t, url), await member(t, url), await member(t, url)];
  for (const [channel, mode] of (["unreliable", "sequenced", "reliable", "ordered"] satisfies Mode[]).entries()) {
    a.trySend({ data: bytes(mode), mode, channel: 252 + channel, urgent: true, to: { members: [b.self] } });
    const got = await next(b, "message");
    assert.deepEqual([got.from, got.mode, got.channel, text(got.data)], [a.self, mode, 252 + channel, mode]);
  }
  await c.subscribe(7);
  const targets: Record<string, Target> = {
    others: "others", host: "host", group: { group: 7 }, members: { members: [c.self] }, except: { except: [c.self] }, everyone: "everyone",
  };
  for (const [name, to] of Object.entries(targets)) b.trySend({ data: bytes(name), mode: "ordered", to });
  for (const [client, want] of [[a, "others host except everyone"], [b, "everyone"], [c, "others group members everyone"]] as const) {
    const got = [];
    while (got.at(-1) !== "everyone") got.push(text((await next(client, "message")).data));
    assert.equal(got.join(" "), want);
  }
});

test("rooms, properties and the host's powers", async (t) => {
  const { url } = await startRelay(t);
  const [a, b] = [await connected(t, url, { name: "a" }), await connected(t, url, { name: "b" })];
  await a.join({ room: "r", how: "create", password: "p", options: { capacity: 4, tickRate: 30, properties: { map: "dunes" } } });
  const { rooms } = await b.list({ filter: { map: "dunes" } });
  assert.deepEqual(rooms.map((r) => [r.name, r.capacity, r.tickRate, r.hasPassword]), [["r", 4, 30, true]]);
  await assert.rejects(b.join({ room: "r" }), { reason: "wrong_password" });
  await b.join({ code: a.room?.code, password: "p", properties: { team: "red" } });
  assert.equal((await next(a, "member_joined")).properties.team, "red");

  const grabs = await Promise.allSettled([a, b].map((c) => c.setRoomProperties({ loot: String(c.self) }, { loot: "" })));
  assert.deepEqual(grabs.map((grab) => grab.status).sort(), ["fulfilled", "rejected"]);
  await b.setMemberProperties(0, { team: "" });
  await next(a, "member_changed");
  assert.deepEqual({ ...a.room?.roster.get(b.self)?.properties }, {});

  await assert.rejects(b.kick(a.self), { reason: "not_host" });
  await a.configure({ locked: true, hidden: true });
  await a.configure({ hidden: false });
  await a.setHost(b.self);
  await next(b, "host_changed");
  assert.deepEqual([b.room?.host, b.room?.locked, b.room?.hidden, b.room?.members, b.room?.properties.map], [b.self, true, false, 2, "dunes"]);
  await b.ban(a.self, "why not");
  assert.deepEqual(await next(a, "left"), { type: "left", reason: "banned", detail: "why not" });
  assert.throws(() => a.trySend({ data: bytes("x") }), { reason: "not_in_room" });
  await b.leave();
  assert.equal(b.room, undefined);
});

test("a property named __proto__ is like any other", async (t) => {
  const { url } = await startRelay(t);
  const [a, b] = [await member(t, url), await member(t, url)];
  await a.setRoomProperties({ ["__proto__"]: "x", constructor: "y" });
  await next(b, "room_changed");
  assert.deepEqual(Object.entries(b.room?.properties ?? {}).sort(), [["__proto__", "x"], ["constructor", "y"]]);
});

test("state is owned, given, claimed, hidden and deleted", async (t) => {
  const { url } = await startRelay(t);
  const [a, b] = [await member(t, url), await member(t, url)];
  const id = { origin: a.self, key: 2 ** 32 - 1 };
  a.writeState(id, bytes("first"), { group: 3, claimable: true });
  a.writeState(id, bytes("second"));
  await b.subscribe(3);
  assert.equal(text((await next(b, "state")).data), "second");
  b.writeState(id, bytes("stolen"));
  assert.equal((await next(b, "notice")).reason, "not_owner");
  await b.claimState(id, a.self);
  await b.giveState(id, a.self);
  await b.unsubscribe(3);
  assert.deepEqual(await next(b, "state_removed"), { type: "state_removed", id, hidden: true });
  a.setState(1, new Uint8Array());
  assert.equal((await next(b, "state")).data.length, 0);
  await a.deleteState({ origin: a.self, key: 1 });
  assert.equal((await next(b, "state_removed")).hidden, false);
});

test("bad input is refused at once, and the session goes on", async (t) => {
  const a = await member(t, (await startRelay(t)).url);
  const data = bytes("x");
  for (const bad of [{ channel: 256 }, { channel: 0.5 }, { mode: "fast" as Mode }, { to: { members: [-1] } }, { data: "x" as never }]) {
    assert.throws(() => a.trySend({ data, ...bad }), { reason: "bad_request" });
  }
  assert.throws(() => a.trySend({ data: new Uint8Array(a.limits.unreliable + 1) }), { reason: "message_too_large" });
  assert.throws(() => a.setState(0, new Uint8Array(a.limits.stateValue + 1)), { reason: "message_too_large" });
  await assert.rejects(a.subscribe(65536), { reason: "bad_request" });
  await assert.rejects(a.setRoomProperties({ score: 5 as never }), { reason: "bad_request" });
  await assert.rejects(a.join({ room: "x".repeat(40_000) }), { reason: "message_too_large" });
  await a.leave();
});

test("the clock, the next send, the echo and the statistics", async (t) => {
  const { url } = await startRelay(t, "--tick-rate", "20");
  const a = await member(t, url);
  await until("the room is two seconds old", () => a.clock().time > 2000);
  const b = await member(t, url);
  assert.ok((await b.echo(1200)) > 0);
  await until("the clocks agree", () => Math.abs(a.clock().time - b.clock().time) < 100);
  const { tick } = b.clock();
  assert.ok(b.nextSend().tick > tick && b.nextSend().at > performance.now() - 50);
  a.trySend({ data: bytes("x"), mode: "reliable" });
  const sent = tickTime((await next(b, "message")).tick, 20);
  assert.ok(sent > 1800 && sent < b.clock().time + 200);
  const { bytesSent, bytesReceived, rtt } = b.stats();
  assert.ok(bytesSent > 1200 && bytesReceived > 1200 && rtt > 0);
});
