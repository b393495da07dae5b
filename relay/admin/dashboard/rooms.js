// The list of rooms, and which of them is chosen.

import { call, Refusal, roomQuery } from "./api.js";
import { find, setText, showRows } from "./dom.js";
import { visible, whole } from "./format.js";
import { showMembers, showNoRoom } from "./members.js";

/** @import { Member, Room, RoomPage } from "./api.js" */

const pageSize = 50;
const search = /** @type {HTMLInputElement} */ (find("#search"));

/** @type {string[]} of each page after the first, up to the one that is shown */
let cursors = [];
/** @type {Room | undefined} */
let chosen;
let latestRefresh = 0;

/** @param {() => void} change */
function navigate(change) {
  change();
  refreshRooms().catch(() => {}); // the next poll reports what is wrong
}

search.oninput = () => navigate(() => { cursors = []; chosen = undefined; });
find("#previous-page").onclick = () => navigate(() => cursors.pop());

export async function refreshRooms() {
  const refresh = ++latestRefresh;
  /** @type {RoomPage} */
  const page = await call("GET", "rooms", { limit: String(pageSize), cursor: cursors.at(-1) ?? "", search: search.value.trim() });
  if (refresh !== latestRefresh) return;
  chosen ??= page.rooms.toSorted((a, b) => b.lagging - a.lagging || b.members - a.members)[0];
  showPage(page);
  if (!chosen) return showNoRoom("Choose a room to see who lags.");
  try {
    /** @type {{room: Room, members: Member[]}} */
    const { room, members } = await call("GET", "room/members", roomQuery(chosen));
    if (refresh === latestRefresh) showMembers(room, members);
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 404)) throw error;
    if (refresh !== latestRefresh) return;
    chosen = undefined;
    showNoRoom("The room has closed.");
  }
}

/** @param {RoomPage} page */
function showPage({ rooms, total, next }) {
  showRows(find("#rooms"), "#room-row", rooms, (room) => room.instance, (row, room) => {
    setText(".name", visible(room.name), row).title = visible(room.name);
    setText(".lagging", `${room.lagging} lagging`, row).hidden = room.lagging === 0;
    setText(".about", [visible(`${room.game} ${room.version}`.trim()), `${room.tick_rate} Hz`].filter(Boolean).join(" · "), row);
    setText(".seats", `${room.members} / ${room.capacity}`, row);
    row.ariaCurrent = String(room.instance === chosen?.instance);
    row.onclick = () => navigate(() => { chosen = room; });
  });
  setText("#no-rooms", search.value ? "No room matches." : "No rooms yet. One appears when a player joins.").hidden = rooms.length > 0;
  find("#pages").hidden = !next && cursors.length === 0;
  setText("#page-range", `Page ${cursors.length + 1} of ${whole(Math.max(cursors.length + 1, Math.ceil(total / pageSize)))}`);
  find("#previous-page").toggleAttribute("disabled", cursors.length === 0);
  find("#next-page").toggleAttribute("disabled", !next);
  find("#next-page").onclick = () => navigate(() => next && cursors.at(-1) !== next && cursors.push(next));
}
