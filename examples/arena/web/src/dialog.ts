import { byID, giveKeysToGame } from "./dom.js";

const dialog = byID("dialog", HTMLDialogElement);
const stayButton = byID("dialog-stay", HTMLButtonElement);

export interface Notice {
  title: string;
  text: string;
  detail?: string;
  /** The label of the button that leads to the menu. */
  leave: string;
  /** The label of a button that goes back to the game, as Esc then does. */
  stay?: string;
}

export function showDialog({ title, text, detail = "", leave, stay = "" }: Notice): void {
  for (const [part, content] of Object.entries({ title, text, detail, leave, stay })) {
    Object.assign(byID(`dialog-${part}`, HTMLElement), { textContent: content, hidden: content === "" });
  }
  if (!dialog.open) dialog.showModal();
  // Not a button, which the space or Enter of someone who is still typing would press.
  byID("dialog-title", HTMLElement).focus();
}

export const isDialogOpen = (): boolean => dialog.open;

export function hideDialog(): void {
  dialog.close();
  giveKeysToGame();
}

export function onLeave(leave: () => void): void {
  const closeAndLeave = (): void => {
    dialog.close();
    leave();
  };
  stayButton.onclick = hideDialog;
  byID("dialog-leave", HTMLButtonElement).onclick = closeAndLeave;
  dialog.oncancel = () => (stayButton.hidden ? closeAndLeave() : hideDialog());
}
