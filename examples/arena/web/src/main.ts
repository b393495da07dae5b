// Switches between the menu, a dialog and play. The networking is in network.ts.
import { RelayError } from "tickrelay";

import { Controls } from "./controls.js";
import { byID, penOf } from "./dom.js";
import { forgetMenu, recallMenu, rememberMenu } from "./menu.js";
import { Session } from "./network.js";
import { Overlay } from "./overlay.js";
import { maxChat, step, type Point } from "./rules.js";
import { drawBackdrop, drawMinimap, drawWorld } from "./scene.js";

const scene = penOf("scene");
const minimap = penOf("minimap");
const menu = byID("menu", HTMLFormElement);
const name = byID("name", HTMLInputElement);
const address = byID("address", HTMLInputElement);
const dialog = byID("dialog", HTMLDialogElement);
const panels = byID("overlay", HTMLElement);
const line = byID("line", HTMLInputElement);
const controls = new Controls(scene.canvas);

const advice: Record<string, string | undefined> = {
  unreachable: "No relay answered. Check the address: it is that of the relay's WebSocket listener.",
  shutdown: "The relay has stopped.",
  timeout: "The relay has stopped answering.",
  replaced: "You are playing in another tab.",
  room_full: "The room is full.",
};

let current: Session | undefined;

async function start(): Promise<void> {
  let session: Session | undefined;
  try {
    current = session = new Session(address.value.trim(), name.value.trim() || "Player");
    rememberMenu(menu);
    showDialog("Joining", `Waiting for the relay at ${address.value}`, "", "Cancel");
    animate(session);
    await session.run();
  } catch (error) {
    if (session !== current) return; // the player has left
    showMenu();
    const message = error instanceof Error ? error.message : String(error);
    const text = error instanceof RelayError && Object.hasOwn(advice, error.reason) ? advice[error.reason] : undefined;
    showDialog(session?.world.synced ? "Connection lost" : "Cannot join", text ?? message, text ? message : "", "Back to the menu");
  }
}

function animate(session: Session): void {
  const overlay = new Overlay(session);
  let camera: Point | undefined;
  let last = performance.now();
  const frame = (now: number): void => {
    if (session !== current) return;
    requestAnimationFrame(frame);
    const { world } = session;
    const elapsed = Math.max(0, now - last);
    last = now;
    if (!world.me || !world.synced) return;
    if (!camera) {
      panels.hidden = false;
      dialog.close();
      camera = { ...world.me.pose };
    }
    const { x, y } = controls.direction();
    world.me.pose = step(world.me.pose, x, y, elapsed);
    session.update();
    const share = 1 - Math.exp(-elapsed / 125);
    camera.x += (world.me.pose.x - camera.x) * share;
    camera.y += (world.me.pose.y - camera.y) * share;
    drawWorld(scene, world, world.me, camera, now);
    drawMinimap(minimap, world, world.me);
    overlay.update(now);
  };
  requestAnimationFrame(frame);
}

function showDialog(title: string, text: string, detail: string, action: string): void {
  for (const [part, content] of Object.entries({ title, text, detail, action })) {
    Object.assign(byID(`dialog-${part}`, HTMLElement), { textContent: content, hidden: content === "" });
  }
  menu.hidden = true;
  if (!dialog.open) dialog.showModal();
}

/** Gives up the seat. A page that is reloaded or navigates away does not, and returns to it. */
function leave(): void {
  forgetMenu();
  current?.close();
  showMenu();
}

function showMenu(): void {
  current = undefined;
  panels.hidden = true;
  menu.hidden = false;
  name.focus();
  drawBackdrop(scene);
}

menu.onsubmit = (event) => {
  event.preventDefault();
  void start();
};
dialog.onclose = () => {
  if (panels.hidden && !dialog.open) leave();
};
byID("chat", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  const text = line.value.trim();
  try {
    if (text) current?.say(text);
    line.value = "";
    line.blur();
  } catch (error) {
    if (current?.world.me) current.world.note(current.world.me, `was not heard: ${String(error)}`);
  }
};
addEventListener("keydown", (event) => {
  if (panels.hidden) return;
  if (event.key === "Enter" && event.target !== line) {
    event.preventDefault();
    line.focus();
  } else if (event.key === "Escape") {
    if (event.target instanceof HTMLInputElement) event.target.blur();
    else leave();
  }
});
addEventListener("resize", () => {
  if (panels.hidden) drawBackdrop(scene);
});

name.value = `Player ${10 + Math.floor(Math.random() * 90)}`;
address.value = new URL("ws", location.href).href.replace(/^http/, "ws");
line.maxLength = maxChat;
showMenu();
if (recallMenu(menu)) void start();
