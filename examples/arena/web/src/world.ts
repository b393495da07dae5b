import { Interpolator, type Properties, type Room } from "tickrelay";

import { explainDeparture } from "./reasons.js";
import { blend, color, gemProperties, parseCount, parseGem, scoreProperty, sendIntervalMs, spawn, touches, type Point, type Pose } from "./rules.js";

const logLines = 200;
/** One bot of `tickrelay demo` reports its round trip in this member property. */
const botPingProperty = "bot_ping";

export class Player {
  readonly name: string;
  readonly poses = new Interpolator(blend, { maxAhead: 3 * sendIntervalMs });
  pose: Pose;
  /** A pose has arrived. */
  placed = false;
  away = false;
  score = 0;
  said = "";
  saidAt = -Infinity;

  constructor(readonly id: number, name: string) {
    this.name = oneLine(name);
    this.pose = spawn(id);
  }
}

export interface LogLine {
  player: Player;
  text: string;
  chat: boolean;
}

/** What the player knows of the game. */
export class World {
  me?: Player;
  synced = false;
  room: Properties = {};
  botPing?: number;
  /** Replaced, never changed, so that a view can tell when it is new. */
  log: readonly LogLine[] = [];
  readonly players = new Map<number, Player>();
  /** Where each gem was last taken. */
  readonly bursts = new Map<string, { place: Point; color: string; began: number }>();

  /** A seat that is reclaimed has its name and its score. */
  enter(self: number, room: Room | undefined): void {
    const member = room?.roster.get(self);
    this.me = new Player(self, member?.name ?? "");
    this.me.score = parseCount(member?.properties[scoreProperty]);
    this.players.clear();
    this.players.set(self, this.me);
    this.room = { ...room?.properties };
  }

  addPlayer(id: number, name: string, properties: Properties): void {
    const player = new Player(id, name);
    this.players.set(id, player);
    this.changeMember(id, properties);
    if (this.synced) this.note(player, "joined");
  }

  removePlayer(id: number, reason: string): void {
    const player = this.players.get(id);
    if (player) this.note(player, explainDeparture(reason));
    this.players.delete(id);
  }

  setAway(id: number): void {
    const player = this.players.get(id);
    if (player) player.away = true;
  }

  setBack(id: number, rejoined: boolean): void {
    const player = this.players.get(id);
    if (!player) return;
    player.away = false;
    if (rejoined) this.note(player, "is back");
  }

  /** Skips the player's own score, whose echo may be behind. */
  changeMember(id: number, changed: Properties): void {
    if (botPingProperty in changed) this.botPing = parseCount(changed[botPingProperty]);
    const player = this.players.get(id);
    if (player && player !== this.me && scoreProperty in changed) player.score = parseCount(changed[scoreProperty]);
  }

  /** Applies a member's change to the room, and reports whether the player won a gem by it. */
  changeRoom(by: number, changed: Properties): boolean {
    const taken = gemProperties.filter((key) => key in changed);
    for (const key of taken) {
      const place = parseGem(this.room[key]);
      if (place) this.bursts.set(key, { place, color: color(by), began: performance.now() });
    }
    this.room = Object.fromEntries(Object.entries({ ...this.room, ...changed }).filter(([, value]) => value !== ""));
    if (by !== this.me?.id) return false;
    this.me.score += taken.length;
    return taken.length > 0;
  }

  gemPlaces(): Point[] {
    return gemProperties.flatMap((key) => parseGem(this.room[key]) ?? []);
  }

  touchedGem(): string | undefined {
    return gemProperties.find((key) => {
      const gem = parseGem(this.room[key]);
      return gem && this.me && touches(this.me.pose, gem);
    });
  }

  /** The player's own pose comes only with a reclaimed seat, before the game goes on. */
  addPose(id: number, at: number, pose: Pose | undefined): void {
    if (!pose) return;
    if (id !== this.me?.id) this.players.get(id)?.poses.add(at, pose);
    else if (!this.synced) this.me.pose = pose;
  }

  /** Puts the other players where they were at a room time. */
  showAt(time: number): void {
    for (const player of this.players.values()) {
      const pose = player.poses.at(time);
      if (pose) [player.pose, player.placed] = [pose, true];
    }
  }

  addChat(id: number, text: string | undefined): void {
    const player = this.players.get(id);
    if (!player || text === undefined) return;
    [player.said, player.saidAt] = [oneLine(text), performance.now()];
    this.note(player, text, true);
  }

  note(player: Player, text: string, chat = false): void {
    this.log = [...this.log, { player, text: oneLine(text), chat }].slice(-logLines);
  }

  /** The players, best first. */
  ranking(): Player[] {
    return [...this.players.values()].sort((a, b) => b.score - a.score || a.id - b.id);
  }
}

/** Keeps other people's text from breaking or reversing a line. */
function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, " ");
}
