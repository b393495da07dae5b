// The committed page of the game, as `tickrelay demo` serves it.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { test, type TestContext } from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import type { Viewport } from "puppeteer-core";

import * as rules from "../../examples/arena/web/src/rules.js";
import { open, phone, phoneOnItsSide, type Box, type Tab } from "./browser.js";
import { eventually, run, type Program } from "./programs.js";

const smallWindow: Viewport = { width: 900, height: 600 };
/** Two refreshes of the panels. */
const refreshesMs = 600;

async function startDemo(t: TestContext, bots: number): Promise<{ demo: Program; udp: string; url: string }> {
  const demo = run(t, "tickrelay", "demo", "--bots", String(bots), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0");
  return { demo, udp: await demo.prints(/^listening on (\S+)/), url: await demo.prints(/^open (\S+)/) };
}

async function play(t: TestContext, url: string, name: string, screen = smallWindow): Promise<Tab> {
  const tab = await open(t, url, screen);
  await tab.fill("#name", name);
  await tab.press("#menu button");
  await tab.shows("#leave");
  return tab;
}

/** A way to a demo that can be cut, and led elsewhere. */
async function startProxy(t: TestContext, url: string): Promise<{ url: string; cutAndLeadTo(url: string | undefined): void }> {
  const sockets: Socket[] = [];
  let target: string | undefined = url;
  const cutAndLeadTo = (next: string | undefined): void => {
    target = next;
    for (const socket of sockets.splice(0)) socket.destroy();
  };
  const proxy = createServer((near) => {
    if (!target) return void near.destroy();
    const far = connect(Number(new URL(target).port), "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => socket.destroy()));
    near.pipe(far).pipe(near);
  }).listen(0, "127.0.0.1");
  t.after(() => {
    proxy.close();
    cutAndLeadTo(undefined);
  });
  await once(proxy, "listening");
  return { url: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}/`, cutAndLeadTo };
}

/** How far right of the page's centre a member is drawn, going by the pixels of its colour; NaN if it is not. */
function drawnAt(tab: Tab, id: number): Promise<number> {
  return tab.page.$eval("canvas#scene", (canvas, color) => {
    const pixels = new DataView(canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data.buffer ?? new ArrayBuffer(0));
    let [count, left, right] = [0, Infinity, 0];
    for (let i = 0; i < pixels.byteLength / 4; i++) {
      if (pixels.getUint32(4 * i) === color) [count, left, right] = [count + 1, Math.min(left, i % canvas.width), Math.max(right, i % canvas.width)];
    }
    return count > 100 ? (left + right - canvas.width) / 2 : NaN;
  }, parseInt(`${rules.color(id).slice(1)}ff`, 16));
}

async function sees(tab: Tab, id: number, offset: () => number): Promise<void> {
  await eventually(`member ${id} is drawn at ${offset()}`, async () => Math.abs((await drawnAt(tab, id)) - offset()) <= 3);
}

/** Where the UDP client last heard that a member is, from left to right. */
const heardAt = (udo: Program, id: number): number => Number(udo.lines.filter((line) => line.startsWith(`pose ${id} `)).at(-1)?.split(" ")[2]);

async function say(tab: Tab, text: string): Promise<void> {
  await tab.page.keyboard.press("Enter");
  await tab.page.keyboard.type(text);
  await tab.page.keyboard.press("Enter");
}

async function logs(tab: Tab, line: string): Promise<void> {
  await eventually(`the log has “${line}”`, async () => (await tab.texts("#log p")).includes(line));
}

async function leave(tab: Tab): Promise<void> {
  await tab.press("#leave");
  await tab.press("#dialog-leave");
}

test("two pages and a UDP client see each other, and a late joiner sees them idle", async (t) => {
  const { demo, udp, url } = await startDemo(t, 0);
  const ada = await play(t, url, "Ada");
  const bo = await play(t, url, "Bo");
  const udo = run(t, "udpplayer", udp);
  assert.equal(await udo.prints(/^joined (\d+)/), "3");
  await logs(ada, "Udo joined");

  for (const [tab, id, key, sign] of [[ada, 1, "a", -1], [bo, 2, "ArrowRight", 1]] as const) {
    await eventually(`the UDP client sees member ${id} move`, async () => {
      await tab.page.keyboard.press(key);
      return sign * (heardAt(udo, id) - rules.spawn(id).x) > 40;
    });
  }
  await sees(ada, 2, () => heardAt(udo, 2) - heardAt(udo, 1));
  await sees(bo, 1, () => heardAt(udo, 1) - heardAt(udo, 2));
  await sees(ada, 3, () => rules.spawn(3).x - heardAt(udo, 1));
  udo.write("move 1150");
  await sees(ada, 3, () => 1150 - heardAt(udo, 1));
  await sees(bo, 3, () => 1150 - heardAt(udo, 2));

  await say(ada, "<b>hi</b> & wasd");
  await say(bo, "hello");
  udo.write("greetings");
  for (const tab of [ada, bo]) {
    for (const line of ["Ada <b>hi</b> & wasd", "Bo hello", "Udo greetings"]) await logs(tab, line);
  }
  assert.equal(await udo.prints(/^chat 1 (.*)/), "<b>hi</b> & wasd");
  assert.equal(await udo.prints(/^chat 2 (.*)/), "hello");

  const late = await play(t, url, "Late");
  for (const id of [1, 2, 3]) await sees(late, id, () => (id === 3 ? 1150 : heardAt(udo, id)) - rules.spawn(4).x);

  await leave(bo);
  await logs(ada, "Bo left");
  demo.stop();
  await ada.shows("#dialog", /Connection lost\s*The relay has stopped\./);
});

test("a line that is written while the relay is out of reach is marked, and sent later by the same member", async (t) => {
  const { url } = await startDemo(t, 0);
  const proxy = await startProxy(t, url);
  const ada = await play(t, proxy.url, "Ada");
  const bo = await play(t, url, "Bo");

  proxy.cutAndLeadTo(undefined);
  await say(ada, "still here");
  await ada.shows("#unsent", "Not sent yet: still here");
  await ada.shows("#silence");
  proxy.cutAndLeadTo(url);
  await logs(bo, "Ada still here");
  await say(bo, "good");
  await logs(ada, "Bo good");
  assert.deepEqual(await ada.texts("#log p"), ["Bo joined", "Ada still here", "Bo good"]);
  assert.deepEqual(await bo.texts("#log p"), ["Ada still here", "Bo good"]);
  await ada.shows("#unsent", /^$/);
});

test("after a restart of the relay, a dialog says so in plain words, outlasts typing, and keeps the unsent line", async (t) => {
  const proxy = await startProxy(t, (await startDemo(t, 0)).url);
  const ada = await play(t, proxy.url, "Ada");
  proxy.cutAndLeadTo(undefined);
  await say(ada, "anyone?");
  await ada.page.keyboard.press("Enter");
  proxy.cutAndLeadTo((await startDemo(t, 0)).url);
  await ada.shows("#dialog", "It has probably been restarted");
  await ada.page.keyboard.type("still typing ");
  await ada.page.keyboard.press("Enter");
  assert.deepEqual(await ada.texts("#dialog-detail"), ["Not sent: anyone?"]);
  assert.doesNotMatch((await ada.texts("#dialog")).join(), /reset/);

  await ada.press("#dialog-leave");
  await ada.press("#menu button");
  await ada.press("#chat button");
  await logs(ada, "Ada anyone?");
});

test("a reloaded page has the same ID and position; Esc asks before leaving; the name stays", async (t) => {
  const { udp, url } = await startDemo(t, 0);
  const ada = await play(t, url, "Ada");
  const bo = await play(t, url, "Bo");
  const udo = run(t, "udpplayer", udp);
  await eventually("Ada has moved", async () => {
    await ada.page.keyboard.press("a");
    return rules.spawn(1).x - heardAt(udo, 1) > 40;
  });
  await sees(ada, 2, () => rules.spawn(2).x - heardAt(udo, 1));

  await ada.page.reload();
  await logs(bo, "Ada is back");
  await ada.shows("#leave");
  await sees(ada, 2, () => rules.spawn(2).x - heardAt(udo, 1));
  await sees(bo, 1, () => heardAt(udo, 1) - rules.spawn(2).x);
  assert.ok(rules.spawn(1).x - heardAt(udo, 1) > 40);

  for (const key of ["Enter", "Escape", "Escape"] as const) await ada.page.keyboard.press(key);
  await ada.shows("#dialog", "Leave the game?");
  await ada.page.keyboard.press("Escape");
  await ada.hides("#dialog");
  await ada.press("#leave");
  await ada.press("#dialog-stay");
  await say(ada, "again");
  assert.equal(await udo.prints(/^chat 1 (.*)/), "again");

  await leave(ada);
  await logs(bo, "Ada left");
  await ada.page.reload();
  await ada.shows("#menu");
  assert.equal(await ada.value("#name"), "Ada");
});

test("the chat scrolls back, and stays there when more is said", async (t) => {
  const { udp, url } = await startDemo(t, 0);
  const ada = await play(t, url, "Ada");
  const udo = run(t, "udpplayer", udp);
  await logs(ada, "Udo joined");
  const inView = async (line: string): Promise<boolean> => {
    const [frame, box] = [...(await ada.boxes("#scrollback")), ...(await ada.boxes(line))];
    return !!frame && !!box && box.top >= frame.top - 1 && box.bottom <= frame.bottom + 1;
  };
  for (let i = 1; i <= 40; i++) udo.write(`line ${i}`);
  await logs(ada, "Udo line 40");
  assert.deepEqual([await inView("#log p:first-child"), await inView("#log p:last-child")], [false, true]);

  await (await ada.find("#scrollback")).hover();
  await eventually("the first line is in view", async () => {
    await ada.page.mouse.wheel({ deltaY: -400 });
    return inView("#log p:first-child");
  });
  udo.write("one more");
  await logs(ada, "Udo one more");
  assert.ok(await inView("#log p:first-child"));
});

test("a slider stays under a slow finger, shows its value on all pages, and delays the bots", async (t) => {
  const { url } = await startDemo(t, 2);
  const ada = await play(t, url, "Ada", phone);
  const bo = await play(t, url, "Bo");
  await ada.press("#bots-toggle");
  await ada.shows("#bots");
  const [track] = await ada.boxes("#bot_delay");
  assert.ok(track);
  const { touchscreen } = ada.page;
  const level = (track.top + track.bottom) / 2;
  await touchscreen.touchStart(track.left + 8, level);
  let value = 0;
  for (const share of [0.2, 0.4, 0.6]) {
    await touchscreen.touchMove(track.left + share * (track.right - track.left), level);
    await eventually("the slider follows", async () => Number(await ada.value("#bot_delay")) > value);
    value = Number(await ada.value("#bot_delay"));
    await pause(refreshesMs);
    assert.equal(Number(await ada.value("#bot_delay")), value);
  }
  await touchscreen.touchEnd();
  for (const tab of [bo, ada]) await tab.shows("#bot_delay-value", new RegExp(`^${value} ms$`));
  await eventually("the bots' ping shows it", async () => parseInt((await ada.texts("#bot-ping")).join()) > 1.5 * value);
  assert.equal(Number(await ada.value("#bot_delay")), value);
});

const area = (box: Box): number => (box.right - box.left) * (box.bottom - box.top);
const overlap = (a: Box, b: Box): boolean => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** Wants all panels on the screen and apart, and returns the share of it that they cover. */
async function checkPanels(tab: Tab, { width, height }: Viewport): Promise<number> {
  const boxes = await tab.boxes("#toolbar, .panel");
  boxes.forEach((box, i) => {
    assert.ok(box.left >= 0 && box.top >= 0 && box.right <= width && box.bottom <= height, `${JSON.stringify(box)} is off the screen`);
    assert.deepEqual(boxes.slice(i + 1).filter((other) => overlap(box, other)), [], `these overlap ${JSON.stringify(box)}`);
  });
  return boxes.reduce((sum, box) => sum + area(box), 0) / (width * height);
}

for (const screen of [phone, phoneOnItsSide]) {
  test(`at ${screen.width} by ${screen.height}, the field is free, panels fold away, and all works by touch`, async (t) => {
    const { udp, url } = await startDemo(t, 1);
    const udo = run(t, "udpplayer", udp);
    await udo.prints(/^joined/);
    const ada = await play(t, url, "Ada", screen);
    await ada.shows("#bots-toggle");
    assert.deepEqual(await ada.texts("#hint span"), ["Touch and hold where you want to go"]);
    const covered = await checkPanels(ada, screen);
    assert.ok(covered < 0.15, `panels cover ${covered} of the field`);

    for (const sheet of ["ranking", "link", "bots", "chat"]) {
      await ada.press(`[aria-controls=${sheet}]`);
      await ada.shows(`#${sheet}`);
      assert.equal((await ada.boxes(".sheet")).length, 1);
      await checkPanels(ada, screen);
    }
    await ada.fill("#line", "by thumb");
    await ada.press("#chat button");
    assert.equal(await udo.prints(/^chat 3 (.*)/), "by thumb");
    await ada.press("[aria-controls=chat]");
    await ada.hides(".sheet");

    await ada.page.touchscreen.touchStart(screen.width / 2 + 100, screen.height / 2);
    await eventually("Ada has moved", () => heardAt(udo, 3) - rules.spawn(3).x > 40);
    await ada.page.touchscreen.touchEnd();
    await ada.hides("#hint");
    await leave(ada);
    await ada.shows("#menu");
    await checkPanels(ada, screen);
  });
}

test("in a window, the panels are open and apart, and the hints name keys", async (t) => {
  const ada = await play(t, (await startDemo(t, 1)).url, "Ada");
  await eventually("all four are open", async () => (await ada.boxes(".sheet")).length === 4);
  await checkPanels(ada, smallWindow);
  assert.match((await ada.texts("#hint span")).join(), /^WASD/);
});

test("a wrong address gets a dialog, and then the menu", async (t) => {
  const { url } = await startDemo(t, 0);
  const tab = await open(t, url, smallWindow);
  for (const address of ["not an address", `${url.replace("http", "ws")}nowhere`]) {
    await tab.fill("#address", address);
    await tab.page.keyboard.press("Enter");
    await tab.shows("#dialog-title", "Cannot join");
    await tab.press("#dialog-leave", "Back to the menu");
  }
  await tab.shows("#menu");
});
