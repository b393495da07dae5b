// Remembers the menu's entries for a reloaded page, and whether that goes straight back into the game.
const key = "arena menu";

const inputsOf = (menu: HTMLFormElement): HTMLInputElement[] => [...menu.querySelectorAll("input")];

/** Where storage is blocked or full, a reload leads to the menu. */
function tryStorage<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export function rememberMenu(menu: HTMLFormElement, { playing }: { playing: boolean }): void {
  const entries = new URLSearchParams(inputsOf(menu).map(({ id, value }) => [id, value]));
  if (playing) entries.set("playing", "");
  tryStorage(() => sessionStorage.setItem(key, entries.toString()));
}

/** Fills the menu in, and reports whether the page before was in a game. */
export function recallMenu(menu: HTMLFormElement): boolean {
  const entries = new URLSearchParams(tryStorage(() => sessionStorage.getItem(key)) ?? "");
  for (const input of inputsOf(menu)) input.value = entries.get(input.id) ?? input.value;
  return entries.has("playing");
}
