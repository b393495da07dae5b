// Runs the committed page, as `tickrelay demo` serves it. `make test-arena-web` builds the two programs.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { after, test, type TestContext } from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import { chromium, type Page } from "playwright-core";

import * as rules from "../src/rules.js";

const patience = 60_000;
const viewport = { width: 900, height: 600 };

const executablePath = process.env.CHROMIUM ?? process.env.PATH?.split(delimiter).map((directory) => join(directory, "chromium")).find(existsSync);
assert.ok(executablePath, "install chromium, or set CHROMIUM to a browser");
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

async function eventually<T>(what: string, find: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + patience; Date.now() < deadline; ) {
    const found = await find();
    if (found) return found;
    await pause(30);
  }
  assert.fail(`gave up waiting until ${what}`);
}

interface Program {
  lines: string[];
  write(line: string): void;
  stop(): void;
  prints(pattern: RegExp): Promise<string>;
}

function run(t: TestContext, path: string, ...args: string[]): Program {
  const child = spawn(`../../../bin/${path}`, args, { stdio: ["pipe", "pipe", "inherit"], timeout: 5 * patience });
  t.after(() => child.kill());
  const lines: string[] = [];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  return {
    lines,
    write: (line) => void child.stdin.write(`${line}\n`),
    stop: () => void child.kill(),
    prints: (pattern) => eventually(`${path} prints ${String(pattern)}`, () => lines.map((line) => pattern.exec(line)?.[1]).find(Boolean)),
  };
}

async function startDemo(t: TestContext, bots: number): Promise<{ demo: Program; udp: string; url: string }> {
  const demo = run(t, "tickrelay", "demo", "--bots", String(bots), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0");
  return { demo, udp: await demo.prints(/^listening on (\S+)/), url: await demo.prints(/^open (\S+)/) };
}

async function open(t: TestContext, url: string): Promise<Page> {
  const page = await browser.newPage({ viewport });
  page.setDefaultTimeout(patience);
  const errors: Error[] = [];
  page.on("pageerror", (error) => errors.push(error));
  t.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  await page.goto(url);
  return page;
}

async function play(t: TestContext, url: string, name: string): Promise<Page> {
  const page = await open(t, url);
  await page.getByLabel("Name").fill(name);
  await page.getByRole("button", { name: "Join" }).click();
  await page.locator("#link").waitFor();
  return page;
}

/** How far right of the page's centre a member is drawn, going by the pixels of its colour; NaN if it is not. */
function drawnAt(page: Page, id: number): Promise<number> {
  return page.locator("#scene").evaluate((canvas: HTMLCanvasElement, color) => {
    const pixels = new DataView(canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data.buffer ?? new ArrayBuffer(0));
    let [count, left, right] = [0, Infinity, 0];
    for (let i = 0; i < pixels.byteLength / 4; i++) {
      if (pixels.getUint32(4 * i) === color) [count, left, right] = [count + 1, Math.min(left, i % canvas.width), Math.max(right, i % canvas.width)];
    }
    return count > 100 ? (left + right - canvas.width) / 2 : NaN;
  }, parseInt(`${rules.color(id).slice(1)}ff`, 16));
}

async function sees(page: Page, id: number, offset: () => number): Promise<void> {
  await eventually(`member ${id} is drawn at ${offset()}`, async () => Math.abs((await drawnAt(page, id)) - offset()) <= 3);
}

async function say(page: Page, text: string): Promise<void> {
  await page.keyboard.press("Enter");
  await page.keyboard.type(text);
  await page.keyboard.press("Enter");
}

const logs = (page: Page, line: string): Promise<void> => page.getByRole("log").getByText(line, { exact: true }).waitFor();

test("two pages and a UDP client see each other, and a late joiner sees them idle", async (t) => {
  const { demo, udp, url } = await startDemo(t, 0);
  const ada = await play(t, url, "Ada");
  const bo = await play(t, url, "Bo");
  const udo = run(t, "udpplayer", udp);
  assert.equal(await udo.prints(/^joined (\d+)/), "3");
  await logs(ada, "Udo joined");
  const heardAt = (id: number): number => Number(udo.lines.filter((line) => line.startsWith(`pose ${id} `)).at(-1)?.split(" ")[2]);

  for (const [page, id, key, sign] of [[ada, 1, "a", -1], [bo, 2, "ArrowRight", 1]] as const) {
    await eventually(`the UDP client sees member ${id} move`, async () => {
      await page.keyboard.press(key);
      return sign * (heardAt(id) - rules.spawn(id).x) > 40;
    });
  }
  await sees(ada, 2, () => heardAt(2) - heardAt(1));
  await sees(bo, 1, () => heardAt(1) - heardAt(2));
  await sees(ada, 3, () => rules.spawn(3).x - heardAt(1));
  udo.write("move 1150");
  await sees(ada, 3, () => 1150 - heardAt(1));
  await sees(bo, 3, () => 1150 - heardAt(2));

  await say(ada, "<b>hi</b> & wasd");
  await say(bo, "hello");
  udo.write("greetings");
  for (const page of [ada, bo]) {
    for (const line of ["Ada <b>hi</b> & wasd", "Bo hello", "Udo greetings"]) await logs(page, line);
  }
  assert.equal(await udo.prints(/^chat 1 (.*)/), "<b>hi</b> & wasd");
  assert.equal(await udo.prints(/^chat 2 (.*)/), "hello");

  const late = await play(t, url, "Late");
  for (const id of [1, 2, 3]) await sees(late, id, () => (id === 3 ? 1150 : heardAt(id)) - rules.spawn(4).x);

  await bo.keyboard.press("Escape");
  await logs(ada, "Bo left");
  demo.stop();
  await ada.getByRole("dialog", { name: "Connection lost" }).getByText("The relay has stopped.").waitFor();
});

test("a page whose connection is cut plays on as the same member", async (t) => {
  const { url } = await startDemo(t, 0);
  const sockets: Socket[] = [];
  const cut = (): void => sockets.splice(0).forEach((socket) => socket.destroy());
  const proxy = createServer((near) => {
    const far = connect(Number(new URL(url).port), "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => socket.destroy()));
    near.pipe(far).pipe(near);
  }).listen(0, "127.0.0.1");
  t.after(() => {
    proxy.close();
    cut();
  });
  await once(proxy, "listening");
  const ada = await play(t, `http://127.0.0.1:${(proxy.address() as AddressInfo).port}/`, "Ada");
  const bo = await play(t, url, "Bo");

  cut();
  await say(ada, "still here");
  await logs(bo, "Ada still here");
  await say(bo, "good");
  await logs(ada, "Bo good");
  assert.deepEqual(await ada.locator("#log p").allTextContents(), ["Bo joined", "Ada still here", "Bo good"]);
  assert.deepEqual(await bo.locator("#log p").allTextContents(), ["Ada still here", "Bo good"]);
});

test("a reloaded page has the same ID and position, until the player leaves", async (t) => {
  const { udp, url } = await startDemo(t, 0);
  const ada = await play(t, url, "Ada");
  const bo = await play(t, url, "Bo");
  const udo = run(t, "udpplayer", udp);
  const heardAt = (): number => Number(udo.lines.filter((line) => line.startsWith("pose 1 ")).at(-1)?.split(" ")[2]);
  await eventually("Ada has moved", async () => {
    await ada.keyboard.press("a");
    return rules.spawn(1).x - heardAt() > 40;
  });
  await sees(ada, 2, () => rules.spawn(2).x - heardAt());
  const place = heardAt();

  await ada.reload();
  await logs(bo, "Ada is back");
  await ada.locator("#link").waitFor();
  await sees(ada, 2, () => rules.spawn(2).x - place);
  await say(ada, "again");
  assert.equal(await udo.prints(/^chat 1 (.*)/), "again");
  await sees(bo, 1, () => place - rules.spawn(2).x);

  await ada.keyboard.press("Escape");
  await logs(bo, "Ada left");
  await ada.reload();
  await ada.getByRole("button", { name: "Join" }).waitFor();
});

test("the controls for the bots are shared by all pages", async (t) => {
  const { url } = await startDemo(t, 2);
  const ada = await play(t, url, "Ada");
  const bo = await play(t, url, "Bo");
  await ada.locator("#bot_loss").fill("20");
  await ada.locator("#bot_delay").fill("200");
  await bo.getByText("20%").waitFor();
  await bo.getByText("200 ms").first().waitFor();
});

test("a wrong address gets a dialog, and then the menu", async (t) => {
  const { url } = await startDemo(t, 0);
  const page = await open(t, url);
  for (const address of ["not an address", `${url.replace("http", "ws")}nowhere`]) {
    await page.getByLabel("Address").fill(address);
    await page.keyboard.press("Enter");
    await page.getByRole("dialog", { name: "Cannot join" }).getByRole("button", { name: "Back to the menu" }).click();
  }
  await page.getByRole("button", { name: "Join" }).waitFor();
});
