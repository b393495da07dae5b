// Switches between the menu, a dialog and play. The networking is in network.ts.
import { focusChat, keepDraft } from "./chat.js";
import { Controls } from "./controls.js";
import { hideDialog, isDialogOpen, onLeave, showDialog } from "./dialog.js";
import { byID, penOf } from "./dom.js";
import { recallMenu, rememberMenu } from "./menu.js";
import { Session } from "./network.js";
import { Overlay } from "./overlay.js";
import { explainEnding } from "./reasons.js";
import { step, type Point } from "./rules.js";
import { drawBackdrop, drawMinimap, drawWorld } from "./scene.js";

const scene = penOf("scene");
const minimap = penOf("minimap");
const menu = byID("menu", HTMLFormElement);
const name = byID("name", HTMLInputElement);
const address = byID("address", HTMLInputElement);
const panels = byID("overlay", HTMLElement);
const controls = new Controls(scene.canvas);

let current: Session | undefined;

async function start(): Promise<void> {
  let session: Session | undefined;
  menu.hidden = true;
  try {
    current = session = new Session(address.value.trim(), name.value.trim() || "Player");
    rememberMenu(menu, { playing: true });
    showDialog({ title: "Joining", text: `Waiting for the relay at ${address.value}`, leave: "Cancel" });
    animate(session);
    await session.run();
  } catch (error) {
    if (session === current) showEnding(session, error); // or else the player has left
  }
}

function showEnding(session: Session | undefined, error: unknown): void {
  const unsent = session?.unsent.map(({ text }) => text) ?? [];
  endGame();
  showDialog({
    title: session?.world.synced ? "Connection lost" : "Cannot join",
    text: explainEnding(error),
    detail: unsent.map((text) => `Not sent: ${text}`).join("\n"),
    leave: "Back to the menu",
  });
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
      hideDialog();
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

function endGame(): void {
  keepDraft(current?.unsent.at(-1)?.text ?? "");
  current = undefined;
  panels.hidden = true;
  drawBackdrop(scene);
}

function showMenu(): void {
  endGame();
  menu.hidden = false;
  name.focus();
}

function askToLeave(): void {
  showDialog({ title: "Leave the game?", text: "You lose your seat and your gems.", leave: "Leave", stay: "Stay" });
}

// Leaving gives up the seat. A page that is reloaded or navigates away does not, and returns to it.
onLeave(() => {
  rememberMenu(menu, { playing: false });
  current?.close();
  showMenu();
});
byID("leave", HTMLButtonElement).onclick = askToLeave;
menu.oninput = () => rememberMenu(menu, { playing: false });
menu.onsubmit = (event) => {
  event.preventDefault();
  void start();
};
addEventListener("keydown", (event) => {
  if (panels.hidden || isDialogOpen()) return;
  const { key, target } = event;
  if (key === "Enter" && !(target instanceof HTMLButtonElement) && target !== byID("line", HTMLElement)) {
    event.preventDefault();
    focusChat();
  } else if (key === "Escape") {
    event.preventDefault(); // or it would close the dialog that it opens
    if (target instanceof HTMLInputElement) target.blur();
    else askToLeave();
  }
});
addEventListener("resize", () => {
  if (panels.hidden) drawBackdrop(scene);
});

name.value = `Player ${10 + Math.floor(Math.random() * 90)}`;
address.value = new URL("ws", location.href).href.replace(/^http/, "ws");
showMenu();
if (recallMenu(menu)) void start();
