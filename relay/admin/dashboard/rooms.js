// The list of rooms, and which of them is open.

import { call, Refusal, roomQuery } from "./api.js";
import { find, setText, showRows } from "./dom.js";
import { visible, whole } from "./format.js";
import { showMembers, showNoRoom, toneOf } from "./members.js";
import { amendPlace, currentPlace, goTo } from "./place.js";

/** @import { Member, Room, RoomKey, RoomPage } from "./api.js" */
/** @import { Place } from "./place.js" */

const pageSize = 50;
const search = /** @type {HTMLInputElement} */ (find("#search"));
const show = /** @type {HTMLSelectElement} */ (find("#show"));

let latestRefresh = 0;
/** All the letters of one search are one step back. */
let typing = false;

/** The next poll reports what is wrong. */
const refreshAtOnce = () => refreshRooms().catch(() => {});

/** @param {Partial<Place>} change */
function turnTo(change) {
  typing = false;
  goTo(change);
  find("#rooms").scrollTop = 0;
  void refreshAtOnce();
}

/** @param {Room} room */
async function openRoom(room) {
  typing = false;
  goTo({ room });
  await refreshAtOnce();
  find("#members-card").scrollIntoView({ block: "nearest" }); // on a phone, it is below the list
}

function fillControls() {
  const place = currentPlace();
  search.value = place.search;
  show.selectedIndex = Math.max(0, [...show.options].findIndex(({ value }) => value === place.show));
}

search.oninput = () => {
  (typing ? amendPlace : goTo)({ search: search.value, page: 1, room: undefined });
  typing = true;
  find("#rooms").scrollTop = 0;
  void refreshAtOnce();
};
search.onblur = () => { typing = false; };
show.onchange = () => turnTo({ show: show.value, page: 1 });
find("#previous-page").onclick = () => turnTo({ page: Math.max(1, currentPlace().page - 1) });
find("#next-page").onclick = () => turnTo({ page: currentPlace().page + 1 });
addEventListener("popstate", () => {
  typing = false;
  fillControls();
  void refreshAtOnce();
});
fillControls();

/** @returns {Promise<void>} */
export async function refreshRooms() {
  const refresh = ++latestRefresh;
  const place = currentPlace();
  const page = await fetchPage(place);
  if (refresh !== latestRefresh) return;
  const lastPage = Math.max(1, Math.ceil(page.total / pageSize));
  if (place.page > lastPage) {
    amendPlace({ page: lastPage });
    return refreshRooms();
  }
  if (!place.room && page.rooms.length > 0) {
    place.room = page.rooms.find((room) => room.lagging > 0) ?? page.rooms.toSorted((a, b) => b.members - a.members)[0];
    amendPlace({ room: place.room });
  }
  showPage(place, page.rooms, lastPage);
  if (!place.room) return showNoRoom("Choose a room to see who lags.");

  const roster = await fetchRoster(place.room, place.search);
  if (refresh !== latestRefresh) return;
  if (roster) showMembers(roster.room, roster.members, place.search);
  else showNoRoom(`The room “${visible(place.room.name)}” has closed, or has moved to another node.`);
}

/** @param {Place} place @returns {Promise<RoomPage>} */
function fetchPage({ search, show, page }) {
  return call("GET", "rooms", {
    limit: String(pageSize),
    offset: String((page - 1) * pageSize),
    search: search.trim(),
    sort: show === "name" ? "name" : "lag",
    lagging: String(show === "lagging"),
  });
}

/** @param {RoomKey} room @param {string} search @returns {Promise<{room: Room, members: Member[]} | undefined>} */
async function fetchRoster(room, search) {
  try {
    return await call("GET", "room/members", { ...roomQuery(room), search: search.trim() });
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return undefined;
    throw error;
  }
}

/** @param {Place} place */
function whyEmpty({ search, show }) {
  if (show === "lagging") return search ? "Nobody lags in a room that matches." : "Nobody lags.";
  return search ? "No room matches." : "No rooms yet. One appears when a player joins.";
}

/** @param {Place} place @param {Room[]} rooms @param {number} lastPage */
function showPage(place, rooms, lastPage) {
  showRows(find("#rooms"), "#room-row", rooms, (room) => room.instance, (row, room) => {
    setText(".name", visible(room.name), row).title = visible(room.name);
    const chip = setText(".lagging", `${room.lagging} lagging`, row);
    chip.hidden = room.lagging === 0;
    chip.className = `chip lagging ${toneOf(room.worst)}`;
    setText(".about", [visible(`${room.game} ${room.version}`.trim()), `${room.tick_rate} Hz`].filter(Boolean).join(" · "), row);
    setText(".seats", `${room.members} / ${room.capacity}`, row);
    row.ariaCurrent = String(room.instance === place.room?.instance);
    row.onclick = () => openRoom(room);
  });
  setText("#no-rooms", whyEmpty(place)).hidden = rooms.length > 0;
  find("#pages").hidden = lastPage === 1;
  setText("#page-range", `Page ${whole(place.page)} of ${whole(lastPage)}`);
  find("#previous-page").toggleAttribute("disabled", place.page === 1);
  find("#next-page").toggleAttribute("disabled", place.page === lastPage);
}
