import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { buildSync } from "esbuild";
import { type Browser, type Page, chromium } from "playwright-core";
import { type Program, connected, member, next, root, startCable, startRelay, text, tickrelay, until } from "./fixture.js";

// The page lists what it hears, and sends what is typed.
const script = `
import { connect } from "./src/index.ts";
const client = connect(location.hash.slice(1), { seatStorage: () => sessionStorage, autoRejoin: true });
globalThis.client = client;
const log = (line) => document.querySelector("pre").append(line + "\\n");
const text = (data) => new TextDecoder().decode(data);
document.querySelector("input").onkeydown = ({ key, target }) => {
  if (key !== "Enter") return;
  const data = new TextEncoder().encode(target.value);
  if (target.value.startsWith("x=")) client.setState(0, data);
  else client.trySend({ data, mode: "ordered" });
};
addEventListener("pageshow", ({ persisted }) => persisted && client.trySend({ data: new TextEncoder().encode("restored"), mode: "ordered" }));
client.join({ room: "r" }).catch((error) => log("refused " + error.reason));
for await (const event of client) log(event.data ? event.type + " " + text(event.data) : event.type + " " + (event.reason ?? (event.rejoined ? "as " + event.from : "")));
`;

const heard = async (page: Page): Promise<string[]> => (await page.innerText("pre")).split("\n").map((line) => line.trim());

async function say(page: Page, line: string): Promise<void> {
  await page.fill("input", line);
  await page.press("input", "Enter");
}

async function hears(who: Page | Program, ...want: string[]): Promise<void> {
  const lines = async (): Promise<string[]> =>
    "lines" in who ? who.lines.map((line) => JSON.parse(line) as Record<string, string>).map((e) => `${e.event} ${e.data ?? ""}`.trim()) : heard(who);
  await until(want.join(", "), async () => {
    const got = await lines();
    return want.every((line) => got.includes(line));
  });
}

/** Serves the page at / and an empty one elsewhere, and returns the port. */
async function servePage(t: TestContext): Promise<number> {
  const bundle = buildSync({ stdin: { contents: script, resolveDir: root }, bundle: true, format: "esm", write: false }).outputFiles[0]?.text ?? "";
  const web = createServer(({ url }, response) => {
    response.setHeader("Content-Type", "text/html; charset=utf-8").end(url === "/" ? `<input><pre></pre><script type="module">${bundle}</script>` : "<p>");
  }).listen(0, "127.0.0.1");
  await once(web, "listening");
  t.after(() => web.close());
  return (web.address() as AddressInfo).port;
}

async function launch(t: TestContext): Promise<Browser> {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic"],
    ignoreDefaultArgs: ["--disable-back-forward-cache"],
    timeout: 120_000,
  });
  t.after(() => browser.close());
  return browser;
}

test("in Chromium, pages and UDP clients share a room", async (t) => {
  const port = await servePage(t);
  const { url, udp } = await startRelay(t, "--ws-origin", `http://127.0.0.1:${port}`);
  const cable = await startCable(t, url);
  const browser = await launch(t);
  const open = async (address: string, host = "127.0.0.1"): Promise<Page> => {
    const page = await browser.newPage();
    await page.goto(`http://${host}:${port}/#${address}`);
    return page;
  };
  const [a, b] = [await open(cable.url), await open(url)];
  const [mover, talker] = [tickrelay(t, "join", udp, "r", "--json", "--mode", "state"), tickrelay(t, "join", udp, "r", "--json")];
  await Promise.all([hears(a, "synced"), hears(b, "synced"), hears(mover, "joined"), hears(talker, "joined")]);

  await t.test("they see each other's movement and chat", async () => {
    for (const [page, lines] of [[a, ["x=1", "from a"]], [b, ["x=2", "from b"]]] as const) for (const line of lines) await say(page, line);
    mover.type("x=3");
    talker.type("from UDP");
    await hears(a, "state x=2", "state x=3", "message from b", "message from UDP");
    await hears(b, "state x=1", "state x=3", "message from a", "message from UDP");
    await hears(mover, "state x=1", "state x=2", "message from a", "message from b");
  });

  await t.test("a cut WebSocket resumes", async () => {
    cable.freeze();
    await say(a, "up");
    await say(b, "down");
    await hears(talker, "message down");
    cable.cut();
    await Promise.all([hears(a, "message down"), hears(b, "message up")]);
    assert.deepEqual((await heard(a)).filter((line) => /^(joined|message down)/.test(line)), ["joined", "message down"]);
    assert.deepEqual((await heard(b)).filter((line) => /^(member_left|message up)/.test(line)), ["message up"]);
  });

  await t.test("a late joiner sees idle members, and leaves when its client is closed", async () => {
    const late = await open(url);
    await hears(late, "state x=1", "state x=2", "state x=3", "synced");
    await late.evaluate("client.close()");
    await hears(b, "member_left left");
  });

  await t.test("a page from another origin is kept out", async () => {
    await hears(await open(url, "localhost"), "closed unreachable");
  });
});

test("in Chromium, a page keeps its seat in a full room", async (t) => {
  const port = await servePage(t);
  const { url } = await startRelay(t, "--ws-origin", `http://127.0.0.1:${port}`);
  const host = await connected(t, url);
  await host.join({ room: "r", options: { capacity: 2 } });
  const comingsAndGoings = (): string[] => host.poll().map(({ type }) => type).filter((type) => /^member_(joined|left)/.test(type));
  const page = await (await launch(t)).newPage();
  const address = `http://127.0.0.1:${port}/#${url}`;
  await page.goto(address);
  await hears(page, "synced");
  await say(page, "x=0");
  await until("the host has the value", () => host.poll().some(({ type }) => type === "state"));

  await t.test("at each of 25 reloads, with its state", async () => {
    for (let n = 0; n < 25; n++) {
      await page.reload();
      await hears(page, "joined as 2", `state x=${n}`, "synced");
      await say(page, `x=${n + 1}`);
      await page.evaluate("client.list()"); // its reply comes after the write is taken
      assert.deepEqual(comingsAndGoings(), []);
    }
  });

  await t.test("when it is reloaded in the middle of its return", async () => {
    for (let wait = 0; wait < 40; wait += 2) {
      await page.reload();
      await sleep(wait);
    }
    await hears(page, "joined as 2", "synced");
    assert.deepEqual(comingsAndGoings(), []);
  });

  await t.test("when it navigates away, and comes again", async () => {
    await page.goto(`http://127.0.0.1:${port}/elsewhere`);
    await until("the page is away", () => host.room?.roster.get(2)?.away);
    await page.goto(address);
    await hears(page, "joined as 2", "synced");
    assert.deepEqual(comingsAndGoings(), []);
  });

  await t.test("until a copy of its tab takes it, and leaves", async () => {
    const [copy] = await Promise.all([page.waitForEvent("popup"), page.evaluate("void open(location.href)")]);
    await hears(copy, "joined as 2", "synced");
    await hears(page, "closed replaced");
    await page.reload();
    await hears(page, "connected", "refused room_full");
    assert.deepEqual(comingsAndGoings(), []);

    await copy.evaluate(`addEventListener("pagehide", () => client.close())`);
    await copy.goto("about:blank");
    assert.equal((await next(host, "member_left")).reason, "left");
  });
});

test("in Chromium, a page from the back-forward cache plays on", async (t) => {
  const port = await servePage(t);
  const { url } = await startRelay(t, "--ws-origin", `http://127.0.0.1:${port}`);
  const host = await member(t, url);
  const page = await (await launch(t)).newPage();
  await page.goto(`http://127.0.0.1:${port}/#${url}`);
  await hears(page, "synced");
  await page.goto(`http://127.0.0.1:${port}/elsewhere`);
  await next(host, "member_away");
  await page.evaluate("setTimeout(() => history.back())"); // Playwright cannot follow a page that is restored
  const { from, rejoined } = await next(host, "member_back");
  assert.equal(from, 2);
  t.diagnostic(rejoined ? "this Chromium loaded the page again" : "this Chromium restored the page");
  if (!rejoined) assert.equal(text((await next(host, "message")).data), "restored");
});
