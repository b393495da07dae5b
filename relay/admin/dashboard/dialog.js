import { messageOf } from "./api.js";
import { find, setText } from "./dom.js";

const dialog = /** @type {HTMLDialogElement} */ (find("#dialog"));
const input = /** @type {HTMLInputElement} */ (find("#dialog-text"));
const checkbox = /** @type {HTMLInputElement} */ (find("#dialog-checkbox"));
const confirm = /** @type {HTMLButtonElement} */ (find("#dialog-confirm"));

const toastMillis = 6000;
let toastTimer = 0;
let latestQuestion = 0;

find("#dialog-cancel").onclick = () => dialog.close();

/** Says for a moment what was done. @param {string} text */
function toast(text) {
  setText("#toast", text);
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => setText("#toast", ""), toastMillis);
}

/**
 * Asks before an action, unless a question is open. It stays open, with the error, if the action fails.
 * @param {{title: string, confirm: string, subject?: string, field?: string, secret?: boolean, option?: string}} question
 * @param {(text: string, checked: boolean) => Promise<string>} act resolves with what to tell the user
 */
export function ask(question, act) {
  if (dialog.open) return;
  const number = ++latestQuestion;
  const isStillAsked = () => dialog.open && number === latestQuestion; // it can be cancelled while its action is under way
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
  confirm.disabled = false;
  find("#dialog-form").onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true; // which stops Enter too
    try {
      toast(await act(input.value.trim(), checkbox.checked));
      if (isStillAsked()) dialog.close();
    } catch (error) {
      if (!isStillAsked()) return toast(`${question.confirm} failed: ${messageOf(error)}`);
      setText("#dialog-error", messageOf(error));
      confirm.disabled = false;
    }
  };
  dialog.showModal();
}
