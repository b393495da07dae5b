// Remembers the menu's entries during play, so that a reloaded page goes straight back into the game.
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

export function rememberMenu(menu: HTMLFormElement): void {
  const entries = new URLSearchParams(inputsOf(menu).map(({ id, value }) => [id, value]));
  tryStorage(() => sessionStorage.setItem(key, entries.toString()));
}

/** Fills the menu in, and reports whether the page before was in a game. */
export function recallMenu(menu: HTMLFormElement): boolean {
  const stored = tryStorage(() => sessionStorage.getItem(key));
  if (!stored) return false;
  const entries = new URLSearchParams(stored);
  for (const input of inputsOf(menu)) input.value = entries.get(input.id) ?? input.value;
  return true;
}

export function forgetMenu(): void {
  tryStorage(() => sessionStorage.removeItem(key));
}
