import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { type Client, type SeatStorage, connect } from "../src/index.js";
import { bytes, connected, eventsUntil, member, next, outputOf, startCable, startRelay, text, until, useUpGuesses } from "./fixture.js";
import { WithoutSeats } from "./withoutseats.js";

class MemoryStorage implements SeatStorage {
  constructor(readonly items = new Map<string, string>()) {}
  getItem = (key: string): string | null => this.items.get(key) ?? null;
  setItem = (key: string, value: string): void => void this.items.set(key, value);
  removeItem = (key: string): void => void this.items.delete(key);
  copy = (): MemoryStorage => new MemoryStorage(new Map(this.items));
}

const ended = (client: Client): Promise<void> => until("the session ends", () => client.error);

test("a ticket reclaims a seat in a full, locked room, with all that belongs to it", async (t) => {
  const { url } = await startRelay(t);
  const [old, other, again] = [await connected(t, url, { name: "Ada" }), await connected(t, url), await connected(t, url)];
  await old.join({ room: "r", password: "p", options: { capacity: 2 }, properties: { team: "red" } });
  await other.join({ room: "r", password: "p" });
  await Promise.all([old.configure({ locked: true }), old.subscribe(9, 7, 8), old.unsubscribe(8)]);
  assert.deepEqual(old.room?.groups, [7, 9]);
  old.setState(1, bytes("mine"));
  await next(other, "state");
  const { seat, self } = old.room;

  await again.join({ seat });
  const events = await eventsUntil(again, "synced");
  assert.deepEqual(events[1], { type: "joined", from: self, host: self, seat: again.room?.seat, rejoined: true });
  assert.deepEqual(events.flatMap((e) => (e.type === "state" ? [[e.from, e.id.key, text(e.data)]] : [])), [[self, 1, "mine"]]);
  const me = again.room?.roster.get(self);
  assert.deepEqual([me?.name, me?.properties.team, again.room?.groups], ["Ada", "red", [7, 9]]);
  assert.notEqual(again.room?.seat, seat);
  assert.deepEqual(await next(other, "member_back"), { type: "member_back", from: self, rejoined: true });
  await ended(old);
  assert.equal(old.error?.reason, "replaced");

  again.setState(1, bytes("still mine"));
  assert.equal(text((await next(other, "state")).data), "still mine");
  await again.deleteState({ origin: self, key: 1 });
  await assert.rejects((await connected(t, url)).join({ seat }), { reason: "seat_not_found" });
});

test("a signed-in user reclaims its seat without a ticket", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "tickrelay-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const key = join(folder, "key");
  outputOf("keygen", key);
  const { url } = await startRelay(t, "--token-key", `${key}.pub`);
  const joinAs = async (user: string): Promise<unknown[]> => {
    const client = await connected(t, url, { token: outputOf("token", "--key", key, "--user", user), allowUnpinnedToken: true });
    await client.join({ room: "r", rejoin: true });
    const { from, rejoined } = await next(client, "joined");
    return [from, rejoined];
  };
  assert.deepEqual([await joinAs("ada"), await joinAs("bo"), await joinAs("ada")], [[1, false], [2, false], [1, true]]);
});

test("host-owned entries pass to the next host, who can delete them at once and create them again", async (t) => {
  const { url } = await startRelay(t);
  const [a, b, c] = [await member(t, url), await member(t, url), await member(t, url)];
  const ids = [1, 2, 3].map((key) => ({ origin: a.self, key }));
  for (const id of ids) a.writeState(id, bytes("monster"), { hostOwned: true });
  await a.setHost(b.self);
  await next(b, "host_changed");
  await assert.rejects(c.deleteStates(ids), { reason: "not_owner" });
  await a.close();

  for (const id of ids) b.writeState(id, bytes("dying"));
  const deleted = b.deleteStates(ids);
  for (const id of ids.slice(2)) b.writeState(id, bytes("reborn"), { hostOwned: true });
  await deleted;
  const seen = new Map<number, string>();
  await until("only the new entry is left", () => {
    for (const event of c.poll()) {
      if (event.type === "state") seen.set(event.id.key, `${event.from} ${text(event.data)}`);
      if (event.type === "state_removed") seen.delete(event.id.key);
    }
    return [...seen].join() === `3,${b.self} reborn`;
  });
});

test("deleteStates takes 2,048 entries of the largest form, and no more", async (t) => {
  const a = await member(t, (await startRelay(t)).url);
  const ids = Array.from({ length: 2049 }, (_, n) => ({ origin: 2 ** 31 - 1, key: 2 ** 32 - 1 - n }));
  await assert.rejects(a.deleteStates(ids), { reason: "bad_request" });
  await a.deleteStates(ids.slice(1));
});

test("a room with a pinned host closes when that seat is lost", async (t) => {
  const { url } = await startRelay(t);
  const cable = await startCable(t, url);
  const host = await connected(t, cable.url);
  await host.join({ room: "r", options: { pinnedHost: true, seatTimeoutMillis: 2000 } });
  const guest = await member(t, url);
  assert.deepEqual([guest.room?.pinnedHost, guest.room?.seatTimeoutMillis], [true, 2000]);
  await assert.rejects(host.setHost(guest.self), { reason: "bad_request" });
  cable.unplug();
  assert.equal((await next(guest, "left")).reason, "room_closed");
});

test("a sender hears of a message that a dead host did not get", async (t) => {
  const { url } = await startRelay(t);
  const cable = await startCable(t, url);
  const [host, guest] = [await member(t, cable.url), await member(t, url)];
  cable.unplug();
  guest.trySend({ data: bytes("hit"), mode: "ordered", to: "host" });
  const { reason, from } = await next(guest, "notice");
  assert.deepEqual([reason, from], ["undelivered", host.self]);
});

test("close gives the seat up, also while the connection is cut", async (t) => {
  const { url } = await startRelay(t);
  const cable = await startCable(t, url);
  const [a, b] = [await member(t, cable.url), await member(t, url)];
  a.move();
  await a.close();
  assert.equal((await next(b, "member_left")).reason, "left");

  const hopeless = await member(t, cable.url);
  cable.unplug();
  await until("the cut is noticed", () => hopeless.stats().resuming);
  await hopeless.close();
  assert.equal(hopeless.error?.reason, "left");
});

test("a stored ticket is found by the first page's request, the room's name or its code", async (t) => {
  const { url } = await startRelay(t);
  const seatStorage = new MemoryStorage();
  const first = await connected(t, url, { seatStorage });
  await first.join({ how: "match", options: { capacity: 1 } });
  const { name, code, instance } = first.room ?? {};
  for (const request of [{ how: "match" as const }, { room: name }, { code }]) {
    const page = await connected(t, url, { seatStorage });
    await page.join(request);
    assert.deepEqual([(await next(page, "joined")).rejoined, page.room?.instance], [true, instance]);
  }
  const otherGame = await connected(t, url, { seatStorage, game: "other" });
  await otherGame.join({ room: name });
  assert.equal((await next(otherGame, "joined")).rejoined, false);
});

test("a client does not take its own stored ticket for an earlier page's", async (t) => {
  const page = await connected(t, (await startRelay(t)).url, { seatStorage: new MemoryStorage() });
  await page.join({ how: "create" });
  const first = page.room?.instance;
  await page.join({ how: "create" });
  assert.notEqual(page.room?.instance, first);
});

test("when the stored seat is gone the join is an ordinary one, and later requests still follow it", async (t) => {
  const { url } = await startRelay(t);
  const seatStorage = new MemoryStorage();
  const first = await member(t, url, { seatStorage });
  const [stale, refused] = [seatStorage.copy(), seatStorage.copy()];
  const ticket = first.room?.seat ?? "";
  await first.leave();

  const page = await connected(t, url, { seatStorage: stale });
  await Promise.all([page.join({ room: "r", options: { capacity: 1 } }), page.subscribe(4)]);
  assert.deepEqual([(await next(page, "joined")).rejoined, page.room?.groups], [false, [4]]);

  const copies = (): number => [...refused.items.values()].filter((value) => value === ticket).length;
  const before = copies();
  await assert.rejects((await connected(t, url, { seatStorage: refused })).join({ room: "r" }), { reason: "room_full" });
  assert.equal(copies(), before - 1);
});

test("a stored ticket that the relay will not look at does not keep the page out", async (t) => {
  const { url } = await startRelay(t);
  const seatStorage = new MemoryStorage();
  await member(t, url, { seatStorage });
  await useUpGuesses(await connected(t, url));
  assert.ok((await member(t, url, { seatStorage })).room);
});

test("leaving, closing and being kicked forget the ticket", async (t) => {
  const { url } = await startRelay(t);
  const host = await member(t, url);
  for (const end of [(c: Client) => c.leave(), (c: Client) => c.close(), (c: Client) => host.kick(c.self)]) {
    const seatStorage = new MemoryStorage();
    const page = await member(t, url, { seatStorage });
    assert.ok(seatStorage.items.size > 0);
    await end(page);
    await until("it is out", () => !page.room);
    assert.equal(seatStorage.items.size, 0);
  }
});

test("of two pages with one ticket the later has the seat, and they do not fight", async (t) => {
  for (const isShared of [false, true]) {
    const { url } = await startRelay(t);
    const ofFirst = new MemoryStorage();
    const first = await member(t, url, { seatStorage: ofFirst, autoRejoin: true });
    const { self } = first;
    const ofSecond = isShared ? ofFirst : ofFirst.copy();
    const second = await member(t, url, { seatStorage: ofSecond, autoRejoin: true });
    await ended(first);
    assert.deepEqual([first.error?.reason, second.self], ["replaced", self]);
    assert.deepEqual(new Set(ofSecond.items.values()), new Set([second.room?.seat]));
    if (!isShared) assert.equal(ofFirst.items.size, 0);
  }
});

test("storage that throws, or holds something else, does not get in the way", async (t) => {
  const { url } = await startRelay(t);
  const refuse = (): never => {
    throw new Error("blocked");
  };
  const broken = { getItem: refuse, setItem: refuse, removeItem: refuse };
  for (const seatStorage of [refuse, broken, { ...broken, getItem: () => "x".repeat(100_000) }]) {
    const page = await member(t, url, { seatStorage });
    assert.ok(page.room?.seat);
    await page.close();
  }
});

test("on a relay without seats, their use is refused and the rest goes on", async (t) => {
  const { url } = await startRelay(t);
  const seatStorage = new MemoryStorage();
  await member(t, url, { seatStorage });
  const client = connect(url, { WebSocket: WithoutSeats, seatStorage });
  const refused = [{ seat: "ticket" }, { options: { pinnedHost: true } }, { options: { seatTimeoutMillis: 2000 } }];
  await Promise.all([
    ...refused.map((request) => assert.rejects(client.join({ room: "r", ...request }), { reason: "unsupported" })),
    client.join({ room: "r", rejoin: true }),
  ]);
  assert.deepEqual([client.self, client.room?.seat], [2, ""]);
  assert.throws(() => client.writeState({ origin: 2, key: 0 }, bytes("x"), { hostOwned: true }), { reason: "unsupported" });
  await assert.rejects(client.deleteStates([]), { reason: "unsupported" });
  await client.close();
});
