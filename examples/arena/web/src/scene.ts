import { color, gemRadius, height, playerRadius, spawn, width, type Point, type Pose } from "./rules.js";
import type { Player, World } from "./world.js";

type Pen = CanvasRenderingContext2D;

const colors = { void: "#070a14", floor: "#0f162b", grid: "#18223e", text: "#e8edfa", muted: "#8f9cc0", accent: "#6366f1", gem: "#fbbf24", shine: "#fef3c7" };
const bubbleMs = 4000;
const burstMs = 500;

export function drawWorld(pen: Pen, world: World, me: Player, camera: Point, now: number): void {
  const inView = look(pen, camera);
  for (const gem of world.gemPlaces()) drawGem(pen, gem, now);
  for (const burst of world.bursts.values()) {
    const age = Math.max(0, now - burst.began) / burstMs;
    if (age < 1) ring(pen, burst.place, 14 + 50 * age, 4, burst.color, 1 - age);
  }
  const others = [...world.players.values()].filter((player) => player !== me && player.placed && inView(player.pose));
  const shown = [...others, me];
  for (const player of shown) drawBody(pen, player.pose, color(player.id), player.away);
  ring(pen, me.pose, playerRadius + 5, 2, colors.text, 1);
  pen.textAlign = "center";
  for (const player of shown) {
    pen.font = `${player === me ? "bold 12px" : "11px"} system-ui, sans-serif`;
    pen.fillStyle = player === me ? colors.text : colors.muted;
    pen.fillText(player.name, player.pose.x, player.pose.y + 36, 220);
  }
  for (const player of shown) {
    if (now - player.saidAt < bubbleMs) drawBubble(pen, player.pose, player.said);
  }
}

/** Draws the still scene behind the menu. */
export function drawBackdrop(pen: Pen): void {
  look(pen, { x: width / 2, y: height / 2 });
  for (let id = 8; id < 36; id++) {
    const { x, y } = spawn(id);
    drawBody(pen, { x: 2 * x - width / 2, y: 2 * y - height / 2, heading: id * 77, moving: false }, color(id), false);
  }
}

export function drawMinimap(pen: Pen, world: World, me: Player): void {
  const scale = pen.canvas.width / width;
  const dot = (place: Point, radius: number, fill: string): void => {
    disc(pen, { x: place.x * scale, y: place.y * scale }, radius, fill);
  };
  pen.reset();
  for (const player of world.players.values()) {
    if (player.placed) dot(player.pose, 2.5, color(player.id));
  }
  for (const gem of world.gemPlaces()) dot(gem, 5, colors.gem);
  dot(me.pose, 7, colors.text);
}

/** Draws the floor round the camera, makes a unit of drawing a world unit, and returns a test of what is in view. */
function look(pen: Pen, camera: Point): (place: Point) => boolean {
  const { canvas } = pen;
  const scale = devicePixelRatio;
  const [across, down] = [Math.round(canvas.clientWidth * scale), Math.round(canvas.clientHeight * scale)];
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  pen.reset();
  // Whole pixels keep the grid sharp.
  pen.setTransform(scale, 0, 0, scale, Math.round(across / 2 - camera.x * scale), Math.round(down / 2 - camera.y * scale));
  for (const [outset, fill] of [[12, colors.accent + "30"], [3, colors.accent], [0, colors.floor]] as const) {
    pen.fillStyle = fill;
    pen.fillRect(-outset, -outset, width + 2 * outset, height + 2 * outset);
  }
  const cell = 50;
  pen.fillStyle = colors.grid;
  for (let x = cell; x < width; x += cell) pen.fillRect(x, 0, 1, height);
  for (let y = cell; y < height; y += cell) pen.fillRect(0, y, width, 1);
  const margin = 110;
  return (place) => Math.abs(place.x - camera.x) < canvas.clientWidth / 2 + margin && Math.abs(place.y - camera.y) < canvas.clientHeight / 2 + margin;
}

function drawBody(pen: Pen, pose: Pose, fill: string, away: boolean): void {
  const heading = (pose.heading * Math.PI) / 180;
  const toward = (turn: number, distance: number): Point => ({ x: pose.x + distance * Math.cos(heading + turn), y: pose.y + distance * Math.sin(heading + turn) });
  if (pose.moving && !away) {
    disc(pen, toward(0, -27), 7, fill + "30");
    disc(pen, toward(0, -14), 12, fill + "58");
  }
  disc(pen, pose, playerRadius, away ? fill + "58" : fill);
  for (const side of [-1, 1]) {
    disc(pen, toward(side * 0.72, 9), 5, colors.text);
    disc(pen, toward(side * 0.61, 10.3), 3, colors.void);
  }
}

function drawGem(pen: Pen, place: Point, now: number): void {
  const pulse = Math.sin(now / 250 + place.x);
  disc(pen, place, 28 + 2 * pulse, colors.gem + "18");
  disc(pen, place, 20, colors.gem + "28");
  const { x } = place;
  const y = place.y + 2 * pulse;
  const tip = gemRadius + 3;
  polygon(pen, colors.gem, [x, y - tip], [x + gemRadius, y], [x, y + tip], [x - gemRadius, y]);
  polygon(pen, colors.shine, [x, y - tip], [x, y], [x - gemRadius, y]);
}

function drawBubble(pen: Pen, place: Point, text: string): void {
  const letters = Array.from(text);
  const shown = letters.length > 36 ? letters.slice(0, 35).join("") + "…" : text;
  pen.font = "12px system-ui, sans-serif";
  const size = Math.min(pen.measureText(shown).width, 240);
  pen.fillStyle = colors.text;
  pen.beginPath();
  pen.roundRect(place.x - size / 2 - 8, place.y - 52, size + 16, 24, 9);
  pen.fill();
  pen.fillStyle = colors.void;
  pen.fillText(shown, place.x, place.y - 36, size);
}

function disc(pen: Pen, centre: Point, radius: number, fill: string): void {
  pen.fillStyle = fill;
  pen.beginPath();
  pen.arc(centre.x, centre.y, radius, 0, 2 * Math.PI);
  pen.fill();
}

function ring(pen: Pen, centre: Point, radius: number, lineWidth: number, strokeStyle: string, globalAlpha: number): void {
  Object.assign(pen, { lineWidth, strokeStyle, globalAlpha });
  pen.beginPath();
  pen.arc(centre.x, centre.y, radius, 0, 2 * Math.PI);
  pen.stroke();
  pen.globalAlpha = 1;
}

function polygon(pen: Pen, fill: string, ...corners: [number, number][]): void {
  pen.fillStyle = fill;
  pen.beginPath();
  for (const [x, y] of corners) pen.lineTo(x, y);
  pen.fill();
}
