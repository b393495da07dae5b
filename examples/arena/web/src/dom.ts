import { color } from "./rules.js";

export function byID<T extends HTMLElement>(id: string, type: new () => T): T {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no #${id}`);
  return found;
}

export function penOf(id: string): CanvasRenderingContext2D {
  const pen = byID(id, HTMLCanvasElement).getContext("2d");
  if (!pen) throw new Error("this browser cannot draw on a canvas");
  return pen;
}

/** Makes an element. Strings stay text. */
export function make(tag: string, ...content: (string | Node)[]): HTMLElement {
  const element = document.createElement(tag);
  element.append(...content);
  return element;
}

/** Gives an element a member's colour. */
export function colored(element: HTMLElement, id: number): HTMLElement {
  element.style.color = color(id);
  return element;
}

/** Takes the focus from a field or a button, which would keep Enter and the letters for itself. */
export function giveKeysToGame(): void {
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
}
