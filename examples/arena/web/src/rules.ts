// The game's rules and wire formats. internal/arena is the same in Go, and its testdata/rules.json holds
// both to the same results.
import { decode, encode } from "tickrelay";

export const game = { game: "arena", version: "1" };
export const room = "arena";
export const poseKey = 0;
export const chatChannel = 1;
export const scoreProperty = "score";
export const gemProperties = ["gem0", "gem1", "gem2", "gem3", "gem4", "gem5", "gem6", "gem7"];
export const sendIntervalMs = 50;
export const maxChat = 120;

export const width = 2000;
export const height = 1300;
export const playerRadius = 16;
export const gemRadius = 12;
const speed = 260;
const maxStepMs = 250;

export interface Point {
  x: number;
  y: number;
}

export interface Pose extends Point {
  /** Degrees clockwise from the right. */
  heading: number;
  moving: boolean;
}

export function spawn(id: number): Pose {
  const turn = id % 36;
  const [radius, angle] = [50 * Math.sqrt(turn), 2.4 * turn];
  return { x: Math.round(width / 2 + radius * Math.cos(angle)), y: Math.round(height / 2 + radius * Math.sin(angle)), heading: 90, moving: false };
}

/** Moves the player at full speed in a direction, or with 0, 0 stops it. */
export function step(pose: Pose, dx: number, dy: number, elapsedMs: number): Pose {
  if (dx === 0 && dy === 0) return { ...pose, moving: false };
  const scale = (speed * Math.min(elapsedMs, maxStepMs)) / 1000 / Math.hypot(dx, dy);
  const heading = (Math.round((Math.atan2(dy, dx) * 180) / Math.PI) + 360) % 360;
  return movedBy({ ...pose, heading, moving: true }, dx * scale, dy * scale);
}

function movedBy(pose: Pose, dx: number, dy: number): Pose {
  const inside = (value: number, size: number): number => Math.min(Math.max(value, playerRadius), size - playerRadius);
  return { ...pose, x: inside(pose.x + dx, width), y: inside(pose.y + dy, height) };
}

/** The pose at share t of the way from a to b. Only a moving player is reckoned beyond b. */
export function blend(a: Pose, b: Pose, t: number): Pose {
  return t > 1 && !b.moving ? b : movedBy(b, (b.x - a.x) * (t - 1), (b.y - a.y) * (t - 1));
}

export function touches(pose: Pose, gem: Point): boolean {
  return Math.hypot(gem.x - pose.x, gem.y - pose.y) <= playerRadius + gemRadius;
}

const palette = ["#f472b6", "#38bdf8", "#fb7185", "#4ade80", "#c084fc", "#fb923c", "#2dd4bf", "#818cf8", "#a3e635", "#e879f9"];

export function color(id: number): string {
  return palette[id % palette.length] ?? "";
}

export function encodePose(pose: Pose): Uint8Array {
  return encode({ x: Math.round(pose.x), y: Math.round(pose.y), h: pose.heading, m: pose.moving });
}

export function decodePose(data: Uint8Array): Pose | undefined {
  const fields = decodeMap(data);
  if (!fields) return undefined;
  const { x = 0, y = 0, h = 0, m = false } = fields;
  const upTo = (value: unknown, limit: number): value is number => typeof value === "number" && value >= 0 && value <= limit;
  return upTo(x, width) && upTo(y, height) && upTo(h, 359) && typeof m === "boolean" ? { x, y, heading: h, moving: m } : undefined;
}

export function encodeChat(text: string): Uint8Array {
  return encode({ text });
}

export function decodeChat(data: Uint8Array): string | undefined {
  const text = decodeMap(data)?.text;
  return typeof text === "string" && text !== "" && Array.from(text).length <= maxChat ? text : undefined;
}

/** Reads bytes from another player, which may be anything. */
function decodeMap(data: Uint8Array): Record<string, unknown> | undefined {
  try {
    return decode(data, (value): value is Record<string, unknown> => value !== null && Object.getPrototypeOf(value) === Object.prototype);
  } catch {
    return undefined;
  }
}

/** A new value for a gem's property. To take a gem is to move it by compare-and-swap, so one player wins. */
export function randomGem(): string {
  const margin = 60;
  return [width, height].map((size) => margin + Math.floor(Math.random() * (size - 2 * margin))).join(",");
}

export function parseGem(value = ""): Point | undefined {
  const match = /^(\d{1,4}),(\d{1,4})$/.exec(value);
  const [x, y] = [Number(match?.[1]), Number(match?.[2])];
  return x <= width && y <= height ? { x, y } : undefined;
}

/** The number in a property, such as a score. Anything but one to six digits counts as 0. */
export function parseCount(value = ""): number {
  return /^\d{1,6}$/.test(value) ? Number(value) : 0;
}
