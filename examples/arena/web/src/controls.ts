import type { Point } from "./rules.js";

const directions: Record<string, Point | undefined> = {
  KeyW: { x: 0, y: -1 }, KeyA: { x: -1, y: 0 }, KeyS: { x: 0, y: 1 }, KeyD: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 }, ArrowLeft: { x: -1, y: 0 }, ArrowDown: { x: 0, y: 1 }, ArrowRight: { x: 1, y: 0 },
};

/** Turns keys, or a press on the scene, into a direction. */
export class Controls {
  readonly #held = new Set<string>();
  /** A key can go down and up within one frame. */
  readonly #tapped = new Set<string>();
  #pointer?: Point;

  constructor(scene: HTMLElement) {
    addEventListener("keydown", (event) => {
      if (event.target instanceof HTMLInputElement || !directions[event.code] || event.ctrlKey || event.metaKey || event.altKey) return;
      this.#held.add(event.code);
      this.#tapped.add(event.code);
    });
    addEventListener("keyup", (event) => this.#held.delete(event.code));
    addEventListener("blur", () => this.#held.clear()); // their release goes to another window
    for (const type of ["pointerdown", "pointermove", "pointerup", "pointerleave", "pointercancel"] as const) {
      scene.addEventListener(type, (event) => {
        const pressed = event.buttons === 1 && type !== "pointerleave";
        this.#pointer = pressed ? { x: event.clientX - innerWidth / 2, y: event.clientY - innerHeight / 2 } : undefined;
      });
    }
  }

  /** Call it once a frame. */
  direction(): Point {
    const sum = { x: 0, y: 0 };
    for (const code of new Set([...this.#held, ...this.#tapped])) {
      sum.x += directions[code]?.x ?? 0;
      sum.y += directions[code]?.y ?? 0;
    }
    this.#tapped.clear();
    return this.#pointer ?? sum;
  }
}
