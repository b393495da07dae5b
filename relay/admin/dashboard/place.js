// Where the user is. It lives in the URL's fragment, so that a reload, Back and a shared link all lead there.

/** @import { RoomKey } from "./api.js" */
/** @typedef {{search: string, show: string, page: number, room?: RoomKey}} Place show is a value of the #show list */

/** @returns {Place} */
export function currentPlace() {
  const { search = "", show = "", page, game = "", room, instance = "" } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return {
    search,
    show,
    page: /^[1-9]\d{0,5}$/.test(page) ? Number(page) : 1,
    room: room ? { game, name: room, instance } : undefined,
  };
}

/** @param {Partial<Place>} change */
function urlAfter(change) {
  const { search, show, page, room } = { ...currentPlace(), ...change };
  const fields = { search, show, page: page > 1 ? String(page) : "", game: room?.game ?? "", room: room?.name ?? "", instance: room?.instance ?? "" };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

/** Takes a step that Back undoes. @param {Partial<Place>} change */
export function goTo(change) {
  if (urlAfter(change) !== urlAfter({})) history.pushState(null, "", urlAfter(change));
}

/** Changes the place without a step of its own. @param {Partial<Place>} change */
export function amendPlace(change) {
  history.replaceState(null, "", urlAfter(change));
}
