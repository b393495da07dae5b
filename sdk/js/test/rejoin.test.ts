import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client, RelayEvent } from "../src/index.js";
import { bytes, connected, eventsUntil, member, next, startCable, startRelay, text, until, useUpGuesses } from "./fixture.js";
import { WithoutSeats } from "./withoutseats.js";

const impatient = { autoRejoin: true, rejoinSilence: 1000 };

function describe(event: RelayEvent): string {
  if ("reason" in event) return `${event.type} ${event.reason}`;
  return event.type === "joined" && event.rejoined ? "rejoined" : event.type;
}

async function endOf(client: Client): Promise<string[]> {
  await until("the client ends", () => client.error);
  return client.poll().map(describe);
}

test("after silence the client returns to its seat, and what was under way fails", async (t) => {
  const { url } = await startRelay(t);
  const cable = await startCable(t, url);
  const [other, client] = [await member(t, url), await member(t, cable.url, impatient)];
  const { self } = client;
  client.setState(0, bytes("here"));
  await next(other, "state");

  cable.unplug();
  await assert.rejects(client.setRoomProperties({ a: "b" }), { reason: "timeout" });
  assert.throws(() => client.trySend({ data: bytes("x") }), { reason: "not_in_room" });
  await assert.rejects(client.subscribe(1), { reason: "not_in_room" });
  await sleep(1000); // long enough for an attempt to fail
  cable.plug(url);
  const story = (await eventsUntil(client, "synced")).map(describe);
  assert.deepEqual(story, ["left timeout", "connected", "rejoined", "member_joined", "state", "synced"]);
  assert.deepEqual(await next(other, "member_back"), { type: "member_back", from: self, rejoined: true });
  client.trySend({ data: bytes("back"), mode: "ordered" });
  assert.equal(text((await next(other, "message")).data), "back");
});

test("a cut that resumes, or a pause of the process, is no loss", async (t) => {
  const cable = await startCable(t, (await startRelay(t)).url);
  const client = await member(t, cable.url, { autoRejoin: true, rejoinSilence: 2000 });
  cable.cut();
  await until("the session resumes", () => client.stats().resumes);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4000);
  await client.setMemberProperties(0, { awake: "yes" });
  const story = (await eventsUntil(client, "member_changed")).map(describe);
  assert.deepEqual(story.filter((line) => !line.startsWith("member_")), []);
});

for (const [signal, reason] of [["SIGKILL", "reset"], ["SIGTERM", "shutdown"]] as const) {
  test(`after ${reason} the room is made again as it was last seen, but unlocked`, async (t) => {
    const [first, second] = [await startRelay(t, "--drain-timeout", "0s"), await startRelay(t)];
    const cable = await startCable(t, first.url);
    const client = await connected(t, cable.url, { autoRejoin: true });
    const options = { capacity: 3, tickRate: 10, pinnedHost: true, seatTimeoutMillis: 20_000, properties: { map: "dunes" } };
    await client.join({ room: "r", how: "create", password: "p", options, properties: { team: "red" } });
    await Promise.all([client.configure({ locked: true, hidden: true }), client.setRoomProperties({ map: "ice" })]);
    await client.setMemberProperties(0, { team: "blue" });
    await next(client, "member_changed");

    cable.plug(second.url);
    await first.stop(signal);
    assert.equal((await next(client, "left")).reason, reason);
    assert.deepEqual((await eventsUntil(client, "synced")).map(describe), ["connected", "joined", "synced"]);
    const { room } = client;
    assert.deepEqual(
      [room?.name, room?.capacity, room?.tickRate, room?.pinnedHost, room?.seatTimeoutMillis, room?.hidden, room?.locked, room?.hasPassword],
      ["r", 3, 10, true, 20_000, true, false, true],
    );
    assert.deepEqual([room?.properties.map, room?.roster.get(client.self)?.properties.team], ["ice", "blue"]);
  });
}

test("after a restart, more clients return from one address than it has wrong guesses", async (t) => {
  const [first, second] = [await startRelay(t), await startRelay(t)];
  const cable = await startCable(t, first.url);
  const clients = await Promise.all(Array.from({ length: 14 }, () => member(t, cable.url, { autoRejoin: true })));
  cable.plug(second.url);
  await first.stop("SIGKILL");
  await Promise.all(clients.map((client) => next(client, "joined")));
  await until("all are in one room", () => clients.every((client) => client.room?.members === clients.length));
});

test("a client whose seat may be there waits until the relay looks at its ticket", async (t) => {
  const { url } = await startRelay(t);
  const cable = await startCable(t, url);
  const [client, neighbour] = [await member(t, cable.url, impatient), await connected(t, url)];
  cable.unplug();
  await next(client, "left");
  await useUpGuesses(neighbour);
  cable.plug(url);
  assert.equal((await next(client, "joined")).rejoined, true);
});

test("the client tries its other addresses, and waits out a full relay", async (t) => {
  const [first, second] = [await startRelay(t), await startRelay(t, "--max-sessions", "1")];
  const occupant = await connected(t, second.url);
  const client = await member(t, [first.url, second.url].join(), impatient);
  await first.stop("SIGKILL");
  await next(client, "left");
  await sleep(1000); // long enough for an attempt to fail
  await occupant.close();
  assert.deepEqual((await eventsUntil(client, "synced")).map(describe), ["connected", "joined", "synced"]);
});

test("on a relay without seats the client returns as a new member", async (t) => {
  const { url } = await startRelay(t);
  const cable = await startCable(t, url);
  const client = await member(t, cable.url, { ...impatient, WebSocket: WithoutSeats });
  cable.unplug();
  await next(client, "left");
  cable.plug(url);
  const { from, rejoined } = await next(client, "joined");
  assert.deepEqual([from, rejoined], [2, false]);
});

test("the client gives up after rejoinGiveUp, or at a refusal that will not pass", async (t) => {
  const [first, second] = [await startRelay(t), await startRelay(t)];
  const cable = await startCable(t, first.url);
  await (await connected(t, second.url)).join({ room: "r", password: "another" });
  const [stranded, refused] = [await member(t, first.url, { ...impatient, rejoinGiveUp: 500 }), await member(t, cable.url, { autoRejoin: true })];
  stranded.poll();
  cable.plug(second.url);
  await first.stop("SIGKILL");
  assert.deepEqual((await endOf(stranded)).slice(-2), ["left timeout", "closed unreachable"]);
  assert.deepEqual(await endOf(refused), ["left reset", "connected", "closed wrong_password"]);
});

test("a client that was kicked stays out", async (t) => {
  const { url, stop } = await startRelay(t, "--drain-timeout", "0s");
  const [host, client] = [await member(t, url), await member(t, url, impatient)];
  await host.kick(client.self);
  await stop("SIGTERM");
  assert.deepEqual(await endOf(client), ["left kicked", "notice draining", "closed shutdown"]);
});

test("a leave, a join or a close of the application's ends the return", async (t) => {
  const { url } = await startRelay(t);
  const cable = await startCable(t, url);
  const lost = async (): Promise<Client> => {
    const client = await member(t, cable.url, impatient);
    cable.unplug();
    await next(client, "left");
    cable.plug(url);
    return client;
  };

  const leaver = await lost();
  await leaver.leave();
  await leaver.list();
  assert.deepEqual(leaver.poll().map(describe), ["connected"]);

  const mover = await lost();
  await mover.join({ room: "elsewhere" });
  assert.deepEqual((await eventsUntil(mover, "synced")).map(describe), ["connected", "joined", "synced"]);
  assert.equal(mover.room?.name, "elsewhere");

  const closer = await lost();
  await closer.close();
  await sleep(1000); // long enough for an attempt
  assert.deepEqual(closer.poll().map(describe), ["closed left"]);
});
