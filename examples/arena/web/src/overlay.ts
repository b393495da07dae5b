import { Chat } from "./chat.js";
import { byID, colored, make } from "./dom.js";
import type { Session } from "./network.js";
import { openSheet } from "./sheets.js";
import { Slider } from "./slider.js";

const leaders = 5;
const refreshMs = 250;

const box = (id: string): HTMLElement => byID(id, HTMLElement);

/** The panels over a game. */
export class Overlay {
  readonly #chat: Chat;
  /** The bots of `tickrelay demo` obey these. */
  readonly #sliders: Slider[];
  #refreshed = -Infinity;

  constructor(private readonly session: Session) {
    this.#chat = new Chat(session);
    this.#sliders = [new Slider(session.client, "bot_loss", "%"), new Slider(session.client, "bot_delay", " ms")];
    box("hint").classList.remove("heeded");
    openSheet(undefined);
  }

  update(now: number): void {
    this.#chat.update(now);
    if (this.session.world.me?.pose.moving) box("hint").classList.add("heeded");
    if (now - this.#refreshed < refreshMs) return;
    this.#refreshed = now;
    this.#showLink();
    this.#showScores();
    this.#showBots();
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

  #showBots(): void {
    const { room, botPing } = this.session.world;
    box("bots").hidden = box("bots-toggle").hidden = !this.#sliders.every(({ property }) => property in room);
    for (const slider of this.#sliders) slider.follow(room[slider.property]);
    box("bot-ping").textContent = botPing === undefined ? "–" : `${botPing} ms`;
  }
}
