// Who is banned from a room.

import { call, messageOf, roomQuery } from "./api.js";
import { find, setText, showRows } from "./dom.js";
import { visible } from "./format.js";

/** @import { Ban, Room } from "./api.js" */

const dialog = /** @type {HTMLDialogElement} */ (find("#bans"));
let latestReading = 0;
/** @type {Room | undefined} */
let shownRoom;

find("#bans-close").onclick = () => dialog.close();

/** @param {Room} room */
export function openBans(room) {
  shownRoom = room;
  setText("#bans-room", visible(room.name));
  setText("#bans-note", "");
  find("#ban-list").replaceChildren();
  dialog.showModal();
  void read(room, "");
}

/** @param {Ban} ban */
const describe = ({ user, address }) => (user ? `user ${visible(user)}` : `address ${address}`);

/** @param {Room} room @param {string} news */
async function read(room, news) {
  const reading = ++latestReading;
  try {
    /** @type {{bans: Ban[]}} */
    const { bans } = await call("GET", "room/bans", roomQuery(room));
    if (reading !== latestReading) return;
    showRows(find("#ban-list"), "#ban-row", bans, (ban) => JSON.stringify(ban), (row, ban) => {
      setText(".banned", describe(ban), row);
      const button = find(".lift", row);
      button.ariaLabel = `Lift the ban of ${describe(ban)}`;
      button.toggleAttribute("disabled", false);
      // The second click of a double click would meet the next ban, which has moved up.
      button.onclick = (event) => event.detail < 2 && lift(room, ban, button);
    });
    setText("#bans-note", `${news} ${bans.length ? "A ban lasts until the room closes." : "Nobody is banned."}`.trim());
  } catch (error) {
    if (reading === latestReading) setText("#bans-note", `Not read: ${messageOf(error)}`);
  }
}

/** @param {Room} room @param {Ban} ban @param {HTMLElement} button */
async function lift(room, ban, button) {
  button.toggleAttribute("disabled", true);
  const news = await call("POST", "room/unban", roomQuery(room), ban)
    .then(() => `Lifted the ban of ${describe(ban)}.`, (error) => `Not lifted: ${messageOf(error)}.`);
  if (room.instance === shownRoom?.instance) await read(room, news);
}
