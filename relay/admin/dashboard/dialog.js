import { find, setText } from "./dom.js";

const dialog = /** @type {HTMLDialogElement} */ (find("#dialog"));
const input = /** @type {HTMLInputElement} */ (find("#dialog-text"));
const checkbox = /** @type {HTMLInputElement} */ (find("#dialog-checkbox"));

find("#dialog-cancel").onclick = () => dialog.close();

/**
 * Asks before an action, unless a question is open. It stays open, with the error, if the action fails.
 * @param {{title: string, confirm: string, subject?: string, field?: string, secret?: boolean, option?: string}} question
 * @param {(text: string, checked: boolean) => Promise<unknown>} act
 */
export function ask(question, act) {
  if (dialog.open) return;
  setText("#dialog-title", question.title);
  setText("#dialog-subject", question.subject ?? "");
  setText("#dialog-label", question.field ?? "");
  setText("#dialog-option-label", question.option ?? "");
  setText("#dialog-confirm", question.confirm);
  setText("#dialog-error", "");
  find("#dialog-field").hidden = !question.field;
  find("#dialog-option").hidden = !question.option;
  input.type = question.secret ? "password" : "text";
  input.value = "";
  checkbox.checked = false;
  find("#dialog-form").onsubmit = (event) => {
    event.preventDefault();
    act(input.value.trim(), checkbox.checked).then(() => dialog.close(), (error) => setText("#dialog-error", error.message));
  };
  dialog.showModal();
}
