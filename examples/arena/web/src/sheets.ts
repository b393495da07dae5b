// On a small screen the panels are folded away, and the toolbar opens one at a time. The style sheet decides what is small.
import { byID } from "./dom.js";

const toggles = [...byID("toolbar", HTMLElement).querySelectorAll("[aria-controls]")].map((button) => ({
  button, sheet: byID(button.getAttribute("aria-controls") ?? "", HTMLElement),
}));

/** Folds all others away. */
export function openSheet(id: string | undefined): void {
  for (const { button, sheet } of toggles) {
    button.setAttribute("aria-expanded", String(sheet.classList.toggle("open", sheet.id === id)));
  }
}

for (const { button, sheet } of toggles) {
  button.addEventListener("click", () => openSheet(sheet.classList.contains("open") ? undefined : sheet.id));
}
