// The dashboard of a real relay. With SCREENSHOT set, the test with 128 bots also saves a picture there.
import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import type { Viewport } from "puppeteer-core";

import { desktop, open, phone, phoneOnItsSide, type Tab } from "./browser.js";
import { eventually, run, type Program } from "./programs.js";

const token = "dashboard-test-token";
const markup = `<img src=x onerror="document.title='run'">`;

class Relay {
  private constructor(private readonly t: TestContext, readonly address: string, readonly adminURL: string) {}

  static async start(t: TestContext): Promise<Relay> {
    const relay = run(t, "tickrelay", "serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--admin-token", token);
    return new Relay(t, await relay.prints(/^address (\S+)/), await relay.prints(/^admin (\S+)/));
  }

  async join(room: string, name: string, ...flags: string[]): Promise<Program> {
    const member = run(this.t, "tickrelay", "join", this.address, room, "--name", name, "--json", ...flags);
    await member.prints(/"joined"/);
    return member;
  }

  load(...flags: string[]): Program {
    return run(this.t, "tickrelay", "loadtest", "--addr", this.address, "--duration", "4m", ...flags);
  }

  async call(method: string, path: string, body?: object): Promise<void> {
    const response = await fetch(`${this.adminURL}/v1/${path}`, { method, headers: { Authorization: `Bearer ${token}` }, body: JSON.stringify(body) });
    assert.ok(response.ok, await response.text());
  }

  /** Opens the rooms room-100 and up. */
  async openRooms(count: number): Promise<void> {
    for (let i = 0; i < count; i++) await this.call("POST", "rooms", { name: `room-${100 + i}` });
  }

  async signIn(screen: Viewport = desktop, url = this.adminURL): Promise<Tab> {
    const tab = await open(this.t, url, screen);
    await answer(tab, token);
    await tab.shows("#health", "serving");
    return tab;
  }
}

async function answer(tab: Tab, text: string): Promise<void> {
  await tab.fill("#dialog-text", text);
  await tab.press("#dialog-confirm");
  await tab.hides("#dialog");
}

const goBack = (tab: Tab): Promise<void> => tab.page.evaluate(() => history.back());

const setScheme = (tab: Tab, scheme: string): Promise<void> =>
  tab.page.evaluate((scheme) => document.documentElement.style.setProperty("color-scheme", scheme), scheme);

test("it asks for the token, refuses a wrong one, and forgets it on signing out", async (t) => {
  const relay = await Relay.start(t);
  const tab = await open(t, relay.adminURL, desktop);
  await tab.shows("#dialog", "admin token");
  await tab.fill("#dialog-text", "wrong");
  await tab.press("#dialog-confirm");
  await tab.shows("#dialog-error", "missing or wrong");
  await answer(tab, token);
  await tab.shows("#no-rooms", "No rooms yet");

  await relay.openRooms(1);
  await tab.shows("#rooms", "room-100");
  const loadedAt = await tab.page.evaluate(() => performance.timeOrigin);
  await tab.press("#sign-out");
  await tab.page.waitForFunction((before) => performance.timeOrigin > before, {}, loadedAt);
  await tab.shows("#dialog", "admin token");
  assert.deepEqual(await tab.texts("#rooms .room"), []);
  assert.equal(await tab.page.evaluate(() => location.hash), "");
});

test("of 128 bots in one of 150 rooms, the slow ones come first, and the charts show the load", async (t) => {
  const relay = await Relay.start(t);
  if (process.env.SCREENSHOT) await fillForScreenshot(relay);
  else for (let i = 0; i < 149; i++) await relay.call("POST", "rooms", { name: `a-${i}` });
  const tab = await relay.signIn();
  relay.load("--bots", "128", "--slow", "4");
  await tab.shows("#sessions", /^1[23]\d$/);
  await tab.shows("#rooms .room:first-child .lagging", /^4 lagging$/);
  await tab.press("#rooms .room", "loadtest");
  await eventually("the four come first", async () => {
    const statuses = await tab.texts("#members .status");
    return statuses.length === 128 && statuses.lastIndexOf("dropping") === 3 && statuses[0] === "dropping" && statuses[127] === "ok";
  });
  await tab.shows("#members tr:first-child .drops", /^[1-9]/);
  await tab.shows("#throughput .legend", /deliveries1\d\d,\d{3}/);
  await tab.shows("#drops .legend", /stale[1-9]/);
  await tab.shows("#tick-time .legend", /mean[\d.]+ [µm]s/);
  if (process.env.SCREENSHOT) await saveScreenshot(tab, process.env.SCREENSHOT);

  await tab.page.select("#show", "lagging");
  await eventually("one room is listed", async () => (await tab.texts("#rooms .room")).length === 1);
  await tab.page.select("#show", "name");
  await tab.shows("#rooms .room:first-child .name", /^(a-0|coop-campaign)$/);
});

async function fillForScreenshot(relay: Relay): Promise<void> {
  for (const [room, names] of Object.entries({ "coop-campaign": ["ada", "lin"], "duel-42": ["mo", "kit"], practice: ["sam"] })) {
    for (const name of names) await relay.join(room, name);
  }
}

async function saveScreenshot(tab: Tab, path: string): Promise<void> {
  await setScheme(tab, "dark");
  await tab.page.mouse.move(0, 0);
  await pause(52_000); // to fill the charts
  await tab.page.screenshot({ path });
}

test("state that moves shows what deltas save", async (t) => {
  const relay = await Relay.start(t);
  const tab = await relay.signIn();
  await tab.shows("#saved", /^0 B\/s$/);
  relay.load("--bots", "8", "--mode", "state", "--moving", "--payload", "200");
  await tab.shows("#saved", /^[\d.]+ kB\/s$/);
});

test("a player is found without accents, and marked", async (t) => {
  const relay = await Relay.start(t);
  await relay.join("another", "Bo");
  await relay.join("theirs", "Ada");
  await relay.join("theirs", "Zoë");
  const tab = await relay.signIn();
  await tab.press("#rooms .room", "another");
  await tab.fill("#search", "zoe");
  await tab.shows("#room-name", "theirs");
  await tab.shows("#members tr:first-child .match");
  assert.deepEqual(await tab.texts("#members .name"), ["Zoë", "Ada"]);
  assert.equal((await tab.texts("#members .match")).length, 1);
});

test("the round trips of a quiet room keep being measured", async (t) => {
  const relay = await Relay.start(t);
  await relay.join("quiet", "Ada", "--delay", "60ms", "--jitter", "50ms");
  const tab = await relay.signIn();
  const seen = new Set<string>();
  await eventually("the round trip has had four values", async () => seen.add((await tab.texts("#members .rtt")).join()).size > 4);
});

test("names stay text, and a kick reaches the member that was chosen", async (t) => {
  const relay = await Relay.start(t);
  const room = `../${markup}#&`;
  const bystander = await relay.join(room, "plain");
  const kicked = await relay.join(room, `${markup}\u202e`);
  const tab = await relay.signIn();
  await tab.shows("#room-name", room);
  await tab.shows("#members .name", `${markup}\\u202e`);
  await tab.press("#members .kick[aria-label*=onerror]");
  await tab.shows("#dialog-subject", markup);
  await answer(tab, "be nice");
  await kicked.prints(/"reason":"kicked"/);
  await bystander.prints(/"peer_left","id":2,"reason":"kicked"/);
  await tab.shows("#toast", markup);
  assert.equal(await tab.page.title(), "tickrelay");
  assert.equal((await tab.page.$$("body > :not(header) img")).length, 0);

  await tab.press("#close-room");
  await tab.press("#dialog-confirm");
  await bystander.prints(/room_closed/);
});

test("a double click announces once, and the page confirms it", async (t) => {
  const relay = await Relay.start(t);
  const member = await relay.join("a", "Ada");
  const tab = await relay.signIn();
  for (const [button, text, confirmation] of [["#announce-room", "here", "Announced in “a”."], ["#announce-all", "everywhere", "Announced in 1 room."]] as const) {
    await tab.press(button);
    await tab.fill("#dialog-text", text);
    // Both clicks come before the answer, as they do over any real network.
    await tab.page.$eval("button#dialog-confirm", (confirm) => {
      confirm.click();
      confirm.click();
    });
    await tab.shows("#toast", confirmation);
    await tab.hides("#dialog");
  }
  await relay.call("POST", "announce", { text: "the last" });
  await member.prints(/the last/);
  assert.deepEqual(member.lines.flatMap((line) => /"(here|everywhere)"/.exec(line)?.[1] ?? []), ["here", "everywhere"]);
});

test("an answer that comes after Cancel leaves the next question alone", async (t) => {
  const tab = await (await Relay.start(t)).signIn();
  await tab.press("#announce-all");
  await tab.page.evaluate(() => {
    for (const id of ["dialog-confirm", "dialog-cancel", "drain"]) document.getElementById(id)?.click();
  });
  await tab.shows("#toast", "Announce failed: an announcement needs a text");
  await tab.shows("#dialog-title", "Drain");
  await tab.hides("#dialog-error");
});

test("banning a guest says that it bans an address, and the ban can be lifted", async (t) => {
  const relay = await Relay.start(t);
  await relay.openRooms(1);
  const guest = await relay.join("room-100", "Ada");
  const tab = await relay.signIn();
  await tab.press("#members .kick");
  await tab.press("#dialog-option", "the address 127.0.0.1 from this room");
  await answer(tab, "");
  await guest.prints(/"reason":"banned"/);
  await tab.press("#show-bans");
  await tab.shows("#ban-list", "address 127.0.0.1");
  await tab.press("#ban-list .lift");
  await tab.shows("#bans-note", "Lifted the ban of address 127.0.0.1. Nobody is banned.");
  await relay.join("room-100", "Ada");
});

test("a room's state comes in pages, as text or in hexadecimal", async (t) => {
  const relay = await Relay.start(t);
  (await relay.join("a-stateful", "Ada", "--mode", "state")).write(markup);
  const tab = await relay.signIn();
  const refreshUntil = (text: string): Promise<boolean> => eventually(`the state says ${text}`, async () => {
    await tab.press("#state-refresh");
    await pause(200);
    return (await tab.texts("#state-range")).join().includes(text);
  });
  await tab.press("#show-state");
  await refreshUntil("1 entry");
  await tab.shows("#entries .value", markup);
  assert.equal((await tab.page.$$("dialog img")).length, 0);
  await tab.press("#state-close");

  const load = relay.load("--bots", "110", "--mode", "state", "--rate", "1");
  await tab.fill("#search", "bot109");
  await tab.shows("#room-facts", "110 of");
  await tab.press("#show-state");
  await refreshUntil("110 entries");
  await tab.press("#state-next");
  await tab.shows("#state-range", "Page 2");
  assert.equal((await tab.texts("#entries tr")).length, 10);
  await tab.shows("#entries tr:first-child", /101 \/ 0[^]*32 B\s*([0-9a-f]{2} ){31}[0-9a-f]{2}/);
  load.stop("SIGINT");
  await refreshUntil("Not read: there is no room");
});

test("the search, the page and the room outlast a reload, go into a link, and are undone by Back", async (t) => {
  const relay = await Relay.start(t);
  await relay.openRooms(60);
  await relay.call("POST", "rooms", { name: "other" });
  const tab = await relay.signIn();
  await tab.shows("#room-name", "other");
  await tab.fill("#search", "room-");
  await tab.shows("#room-name", "room-100");
  await tab.press("#next-page");
  await tab.press("#rooms .room", "room-159");
  await tab.shows("#room-name", "room-159");

  await tab.page.reload();
  for (const there of [tab, await relay.signIn(desktop, await tab.page.evaluate(() => location.href))]) {
    await there.shows("#room-name", "room-159");
    await there.shows("#page-range", "Page 2 of 2");
    assert.equal(await there.value("#search"), "room-");
    assert.equal((await there.texts("#rooms .room")).length, 10);
  }
  await goBack(tab);
  await tab.shows("#room-name", "room-100");
  await goBack(tab);
  await tab.shows("#page-range", "Page 1 of 2");
  await goBack(tab);
  await tab.shows("#room-name", "other");
  assert.equal(await tab.value("#search"), "");
});

test("when rooms close, it shows the last page, and says that the open room has closed", async (t) => {
  const relay = await Relay.start(t);
  await relay.openRooms(102);
  const tab = await relay.signIn(desktop, `${relay.adminURL}/#page=3`);
  await tab.shows("#room-name", "room-200");
  for (const name of ["room-200", "room-201"]) await relay.call("DELETE", `room?name=${name}`);
  await tab.shows("#page-range", "Page 2 of 2");
  await tab.shows("#no-members", "“room-200” has closed");
  await relay.call("DELETE", "room?name=room-199");
  await eventually("the list is refreshed again", async () => (await tab.texts("#rooms .room")).length === 49);
  assert.deepEqual(await tab.texts("#room-name"), ["Members"]);
});

test("it starts a drain, shows the time left, and then that the relay has gone", async (t) => {
  const relay = await Relay.start(t);
  await relay.join("last", "stayer");
  const tab = await relay.signIn();
  await tab.press("#drain");
  await tab.fill("#dialog-text", "soon");
  await tab.press("#dialog-confirm");
  await tab.shows("#dialog-error", "whole number of seconds");
  await answer(tab, "600");
  await tab.shows("#health", "draining");
  await tab.shows("#drain-left", /^9 min \d+ s left$/);
  await tab.press("#drain", "Shorten drain");
  await answer(tab, "1");
  await tab.shows("#health", "not answering");
});

for (const screen of [desktop, { width: 1024, height: 768 }, phone, phoneOnItsSide]) {
  test(`at ${screen.width} by ${screen.height}, a room opens at its top, and nothing is too wide`, async (t) => {
    const relay = await Relay.start(t);
    relay.load("--bots", "60", "--room-size", "30", "--mode", "state", "--rate", "1");
    const longName = "w".repeat(60);
    await relay.join(longName, longName);
    const tab = await relay.signIn(screen, `${relay.adminURL}/#show=name`);
    await eventually("both rooms are full", async () => (await tab.texts("#rooms .seats")).filter((seats) => seats.startsWith("30 /")).length === 2);
    const members = "#members-card .scroll";
    const openRoom = async (row: string): Promise<void> => {
      const [name = ""] = await tab.texts(`${row} .name`);
      await tab.press("#rooms .room", name);
      await tab.shows("#room-name", name);
    };
    await openRoom("#rooms .room:nth-child(1)");
    await tab.page.$eval(members, (list) => list.scrollTo(0, 300));
    assert.ok(await tab.scrollTop(members) > 0);
    await openRoom("#rooms .room:nth-child(2)");
    assert.equal(await tab.scrollTop(members), 0);
    await eventually("its first member is in view", async () =>
      (await tab.boxes("#room-name, #members tr:first-child .name")).filter(({ top, bottom }) => top >= 0 && bottom <= screen.height).length === 2);

    assert.deepEqual(await tab.tooWide("html, .scroll"), []);
    await tab.press("#show-state");
    await tab.shows("#entries .value");
    assert.deepEqual(await tab.tooWide("html, .scroll, dialog"), []);
    await tab.press("#state-close");
    await openRoom("#rooms .room:nth-child(3)");
    assert.deepEqual(await tab.tooWide("html, .scroll"), []);
  });
}

test("chips and text have a contrast of 4.5 to 1, in light and in dark", async (t) => {
  const relay = await Relay.start(t);
  await relay.join("a", "well");
  await relay.join("a", "far", "--delay", "200ms");
  (await relay.join("a", "gone")).stop("SIGKILL");
  const tab = await relay.signIn(desktop, `${relay.adminURL}/#search=far`);
  for (const tone of ["good", "warn", "bad", "match"]) await tab.shows(`#members .chip.${tone}`);
  for (const scheme of ["light", "dark"]) {
    await setScheme(tab, scheme);
    await tab.checkContrast(".chip");
    await tab.checkContrast("body");
  }
});
