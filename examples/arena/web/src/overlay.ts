import { byID, make } from "./dom.js";
import { ignore, type Session } from "./network.js";
import { color, parseCount } from "./rules.js";
import type { LogLine } from "./world.js";

const leaders = 5;
const refreshMs = 250;

/** Each slider has the name of a room property that the bots of `tickrelay demo` obey. */
const sliders = Object.entries({ bot_loss: "%", bot_delay: " ms" }).map(([property, unit]) => ({
  property, unit, input: byID(property, HTMLInputElement), output: byID(`${property}-value`, HTMLOutputElement),
}));

const box = (id: string): HTMLElement => byID(id, HTMLElement);

function colored(element: HTMLElement, id: number): HTMLElement {
  element.style.color = color(id);
  return element;
}

/** The panels over a game. */
export class Overlay {
  #refreshed = -Infinity;
  #log?: readonly LogLine[];

  constructor(private readonly session: Session) {
    for (const { property, input } of sliders) {
      input.onchange = () => void session.client.setRoomProperties({ [property]: input.value }).catch(ignore);
      input.onpointerup = () => setTimeout(() => input.blur()); // gives the arrow keys back to the game
    }
  }

  update(now: number): void {
    const { log } = this.session.world;
    if (log !== this.#log) box("log").replaceChildren(...log.map(logLine));
    this.#log = log;
    if (now - this.#refreshed < refreshMs) return;
    this.#refreshed = now;
    this.#showLink();
    this.#showScores();
    this.#showSliders();
  }

  #showLink(): void {
    const stats = this.session.client.stats();
    const figures = {
      Players: String(this.session.world.players.size),
      Ping: `${Math.round(stats.rtt)} ms`,
      Dropped: String(stats.dropped), // TCP hides loss; these are the updates that went stale
      Down: `${(stats.downloadRate / 1000).toFixed(1)} kB/s`,
      Up: `${(stats.uploadRate / 1000).toFixed(1)} kB/s`,
    };
    box("link").replaceChildren(...Object.entries(figures).map(([name, value]) => make("p", make("span", name), make("b", value))));
    box("silence").hidden = !stats.resuming;
  }

  #showScores(): void {
    const { world } = this.session;
    box("scores").replaceChildren(...world.ranking().flatMap((player, rank) =>
      rank < leaders || player === world.me ? make("p", colored(make("span", `${rank + 1}. ${player.name}`), player.id), make("b", String(player.score))) : []));
  }

  #showSliders(): void {
    const { room } = this.session.world;
    box("bots").hidden = !sliders.every(({ property }) => property in room);
    for (const { property, unit, input, output } of sliders) {
      if (document.activeElement !== input) input.valueAsNumber = parseCount(room[property]);
      output.value = input.value + unit;
    }
  }
}

function logLine({ player, text, chat }: LogLine): HTMLElement {
  const line = make("p", colored(make("b", player.name), player.id), " ", text);
  line.classList.toggle("note", !chat);
  return line;
}
