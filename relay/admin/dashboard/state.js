// A room's state, a page at a time. Each reading is logged, so it is read only when asked for.

import { call, messageOf, roomQuery } from "./api.js";
import { find, setText, showRows } from "./dom.js";
import { bytes, visible, whole } from "./format.js";

/** @import { Entry, Room, StatePage } from "./api.js" */

const pageSize = 100;
const dialog = /** @type {HTMLDialogElement} */ (find("#state"));
let latestReading = 0;

find("#state-close").onclick = () => dialog.close();

/** @param {Room} room */
export function openState(room) {
  setText("#state-room", visible(room.name));
  setText("#state-range", "");
  find("#entries").replaceChildren();
  for (const button of ["#state-previous", "#state-next"]) find(button).toggleAttribute("disabled", true);
  dialog.showModal();
  void read(room, []);
}

/** @param {Room} room @param {string[]} cursors of each page after the first, up to the one to show */
async function read(room, cursors) {
  const reading = ++latestReading;
  find("#state-refresh").onclick = () => read(room, cursors);
  try {
    /** @type {StatePage} */
    const page = await call("GET", "room/state", { ...roomQuery(room), limit: String(pageSize), cursor: cursors.at(-1) ?? "" });
    if (reading === latestReading) showPage(room, cursors, page);
  } catch (error) {
    if (reading === latestReading) setText("#state-range", `Not read: ${messageOf(error)}`);
  }
}

/** @param {Room} room @param {string[]} cursors @param {StatePage} page */
function showPage(room, cursors, { entries, total, next }) {
  showRows(find("#entries"), "#entry-row", entries, ({ origin, key }) => `${origin}/${key}`, fillRow);
  setText("#state-range", `Page ${cursors.length + 1} · ${whole(total)} ${total === 1 ? "entry" : "entries"} · read at ${new Date().toLocaleTimeString()}`);
  find("#state .scroll").scrollTop = 0;
  find("#state-previous").toggleAttribute("disabled", cursors.length === 0);
  find("#state-next").toggleAttribute("disabled", !next);
  find("#state-previous").onclick = () => read(room, cursors.slice(0, -1));
  find("#state-next").onclick = () => next && read(room, [...cursors, next]);
}

/** @param {HTMLElement} row @param {Entry} entry */
function fillRow(row, entry) {
  const value = [...atob(entry.data)];
  const options = [entry.group && `group ${entry.group}`, entry.host_owned ? "host-owned" : entry.keep && "keep", entry.claimable && "claimable"];
  setText(".entry", `${entry.origin} / ${entry.key}`, row);
  setText(".owner", entry.owner ? String(entry.owner) : "server", row);
  setText(".options", options.filter(Boolean).join(", ") || "–", row);
  setText(".size", bytes(value.length), row);
  const hex = () => value.map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
  setText(".value", entry.text === undefined ? hex() : visible(entry.text), row).classList.toggle("muted", entry.text === undefined);
}
