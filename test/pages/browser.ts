// Drives the browser that BROWSER names: chromium, or firefox. CHROMIUM and FIREFOX may give their paths.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, type TestContext } from "node:test";

import axe from "axe-core";
import { launch, type Browser, type ElementHandle, type Page, type Viewport } from "puppeteer-core";

import { eventually, patience } from "./programs.js";

export const desktop: Viewport = { width: 1440, height: 900 };
export const phone: Viewport = { width: 360, height: 640, hasTouch: true };
export const phoneOnItsSide: Viewport = { width: 844, height: 390, hasTouch: true };

/** It reports these as errors of the page, though nothing was thrown. */
const firefoxOnAFailedSocket = /can’t establish a connection to the server at ws:|The connection to ws:\S+ was interrupted/;

function locate(variable: string, ...names: string[]): string {
  const onPath = process.env.PATH?.split(delimiter).flatMap((directory) => names.map((name) => join(directory, name)));
  const path = process.env[variable] ?? onPath?.find(existsSync);
  assert.ok(path, `install ${names.join(" or ")}, or set ${variable}`);
  return path;
}

function launchChromium(): Promise<Browser> {
  const args = ["--disable-gpu", "--disable-quic", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])];
  return launch({ executablePath: locate("CHROMIUM", "chromium", "google-chrome"), args, timeout: patience });
}

/** Firefox takes the kind of pointer only as a setting of the whole browser. */
function launchFirefox(touch: boolean): Promise<Browser> {
  const [coarse, fineWithHover] = [1, 6];
  const pointer = touch ? coarse : fineWithHover;
  const extraPrefsFirefox = { "dom.w3c_touch_events.enabled": Number(touch), "ui.primaryPointerCapabilities": pointer, "ui.allPointerCapabilities": pointer };
  return launch({ browser: "firefox", executablePath: locate("FIREFOX", "firefox-esr", "firefox"), extraPrefsFirefox, timeout: patience });
}

const browsers = new Map<boolean, Promise<Browser>>();
after(() => Promise.all([...browsers.values()].map(async (browser) => (await browser).close())));

function browserFor({ hasTouch = false }: Viewport): Promise<Browser> {
  const browser = browsers.get(hasTouch) ?? (process.env.BROWSER === "firefox" ? launchFirefox(hasTouch) : launchChromium());
  browsers.set(hasTouch, browser);
  return browser;
}

/** Opens a window of its own. The test fails if the page throws, or fetches anything from another site. */
export async function open(t: TestContext, url: string, screen: Viewport): Promise<Tab> {
  const context = await (await browserFor(screen)).createBrowserContext();
  const page = await context.newPage({ type: "window" }); // a tab behind another would get no frames
  const complaints: string[] = [];
  page.on("pageerror", (error) => {
    if (!firefoxOnAFailedSocket.test(String(error))) complaints.push(String(error));
  });
  page.on("request", (request) => {
    if (request.url().startsWith("http") && new URL(request.url()).origin !== new URL(url).origin) complaints.push(`fetched ${request.url()}`);
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(complaints, []);
  });
  page.setDefaultTimeout(patience);
  await page.setViewport(screen);
  await page.goto(url);
  return new Tab(page, screen.hasTouch ?? false);
}

export interface Box {
  left: number;
  top: number;
  right: number;
  bottom: number;
}

/** A page as its user meets it: only what is displayed counts. */
export class Tab {
  constructor(readonly page: Page, private readonly touch: boolean) {}

  texts(selector: string): Promise<string[]> {
    return this.page.evaluate((selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility()).map((e) => e.textContent), selector);
  }

  boxes(selector: string): Promise<Box[]> {
    return this.page.evaluate((selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility()).map((e) => {
      const { left, top, right, bottom } = e.getBoundingClientRect();
      return { left, top, right, bottom };
    }), selector);
  }

  async shows(selector: string, text: string | RegExp = ""): Promise<void> {
    const matches = (found: string): boolean => (typeof text === "string" ? found.includes(text) : text.test(found));
    await eventually(`${selector} shows ${String(text)}`, async () => (await this.texts(selector)).some(matches));
  }

  async hides(selector: string): Promise<void> {
    await eventually(`${selector} is gone`, async () => (await this.texts(selector)).length === 0);
  }

  async find(selector: string, text = ""): Promise<ElementHandle> {
    return eventually(`there is ${selector} with “${text}”`, async () => {
      const handle = await this.page.evaluateHandle((selector, text) =>
        [...document.querySelectorAll(selector)].find((e) => e.checkVisibility() && !e.matches(":disabled") && e.textContent.includes(text)), selector, text);
      return handle.asElement() as ElementHandle | null;
    });
  }

  /** Taps on a touch screen, and otherwise clicks. */
  async press(selector: string, text = ""): Promise<void> {
    const element = await this.find(selector, text);
    await element.scrollIntoView();
    await (this.touch ? element.tap() : element.click());
  }

  /** Types over what the field holds. */
  async fill(selector: string, text: string): Promise<void> {
    await (await this.find(selector)).evaluate((input) => {
      (input as HTMLInputElement).focus();
      (input as HTMLInputElement).select();
    });
    await (text ? this.page.keyboard.type(text) : this.page.keyboard.press("Backspace"));
  }

  value(selector: string): Promise<string> {
    return this.page.$eval(selector, (input) => (input as HTMLInputElement).value);
  }

  scrollTop(selector: string): Promise<number> {
    return this.page.$eval(selector, (element) => element.scrollTop);
  }

  /** Those of the elements that scroll sideways. */
  tooWide(selector: string): Promise<string[]> {
    return this.page.$$eval(selector, (all) => all.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.outerHTML.slice(0, 80)));
  }

  /** Wants a contrast of 4.5 to 1 for all text in these elements, and that some of it could be judged. */
  async checkContrast(selector: string): Promise<void> {
    await this.page.evaluate(axe.source);
    const { faint, judged } = await this.page.evaluate(async (selector) => {
      const { violations, passes } = await (window as unknown as { axe: typeof axe }).axe.run(selector, { runOnly: ["color-contrast"], preload: false });
      return { faint: violations.flatMap(({ nodes }) => nodes.map((node) => `${node.html}: ${node.failureSummary ?? ""}`)), judged: passes.length > 0 };
    }, selector);
    assert.deepEqual(faint, []);
    assert.ok(judged, `no text in ${selector} was judged`);
  }
}
