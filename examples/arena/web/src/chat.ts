import { byID, colored, giveKeysToGame, make } from "./dom.js";
import type { Session } from "./network.js";
import { maxChat } from "./rules.js";
import { openSheet } from "./sheets.js";
import type { LogLine } from "./world.js";

/** A line that comes back sooner is never shown as waiting. */
const usualEchoMs = 400;

const log = byID("log", HTMLElement);
/** A reversed column: its scrollTop is 0 at the newest line, where it stays unless the player scrolls back. */
const scroller = byID("scrollback", HTMLElement);
const unsent = byID("unsent", HTMLElement);
const input = byID("line", HTMLInputElement);
input.maxLength = maxChat;

export function focusChat(): void {
  openSheet("chat");
  input.focus();
}

/** Has a line that was not sent wait in the box for the next game, unless another is being typed there. */
export function keepDraft(text: string): void {
  input.value ||= text;
}

/** The log, and the box to write in. */
export class Chat {
  #shown: readonly LogLine[] = [];

  constructor(private readonly session: Session) {
    log.replaceChildren();
    byID("chat", HTMLFormElement).onsubmit = (event) => {
      event.preventDefault();
      const text = input.value.trim();
      if (text && !session.canSay()) return;
      if (text) session.say(text);
      input.value = "";
      scroller.scrollTop = 0;
      giveKeysToGame();
    };
  }

  /** Call it each frame. */
  update(now: number): void {
    const lines = this.session.world.log;
    const waiting = this.session.unsent.filter(({ at }) => now - at > usualEchoMs).map(({ text }) => `Not sent yet: ${text}`);
    if (!this.session.canSay()) waiting.push("You can send more when these have gone.");
    const note = waiting.join("\n");
    if (unsent.textContent !== note) unsent.textContent = note;
    if (lines === this.#shown) return;
    // Lines that stay keep their elements, and so their place and any selection.
    log.append(...lines.filter((line) => !this.#shown.includes(line)).map(render));
    while (log.childElementCount > lines.length) log.firstElementChild?.remove();
    this.#shown = lines;
  }
}

function render({ player, text, chat }: LogLine): HTMLElement {
  const line = make("p", colored(make("b", player.name), player.id), " ", text);
  line.classList.toggle("note", !chat);
  return line;
}
