// The open room: first those whom the search finds, and then those who lag.

import { call, roomQuery } from "./api.js";
import { openBans } from "./bans.js";
import { ask } from "./dialog.js";
import { find, setText, showRows } from "./dom.js";
import { bytes, duration, percent, visible, whole } from "./format.js";
import { openState } from "./state.js";

/** @import { Member, Room } from "./api.js" */

/** @type {Record<string, {tone: string, why: (member: Member) => string, blame?: string}>} */
const statuses = {
  ok: { tone: "good", why: () => "" },
  latency: { tone: "warn", why: () => "long round trip", blame: ".rtt" },
  loss: { tone: "warn", why: () => "losing packets", blame: ".loss" },
  dropping: { tone: "warn", why: () => "cannot keep up", blame: ".drops" },
  backlog: { tone: "bad", why: () => "reliable data waits", blame: ".age" },
  away: { tone: "bad", why: (member) => `silent for ${duration(member.silence_ms)}` },
};

/** @param {string} status */
export const toneOf = (status) => statuses[status].tone;

/** The room and the search that the list was last scrolled for. */
let shownKey = "";

/** @param {string} why */
export function showNoRoom(why) {
  setText("#room-name", "Members");
  setText("#room-facts", "");
  find("#members").replaceChildren();
  find("#room-actions").hidden = true;
  setText("#no-members", why).hidden = false;
}

/** @param {Room} room @param {Member[]} members @param {string} search */
export function showMembers(room, members, search) {
  const name = visible(room.name);
  setText("#room-name", name);
  setText("#room-facts", [`${room.members} of ${room.capacity} members`, `${room.tick_rate} Hz`, room.code && `code ${room.code}`,
    room.locked && "locked", room.hidden && "hidden"].filter(Boolean).join(" · "));
  setText("#no-members", "Nobody is in this room.").hidden = members.length > 0;
  find("#room-actions").hidden = false;
  find("#show-state").onclick = () => openState(room);
  find("#show-bans").onclick = () => openBans(room);
  find("#announce-room").onclick = () => ask({ title: "Announce in this room", subject: name, field: "Text", confirm: "Announce" },
    (text) => call("POST", "room/announce", roomQuery(room), { text }).then(() => `Announced in “${name}”.`));
  find("#close-room").onclick = () => ask({ title: "Close this room, and end its game?", subject: name, confirm: "Close room" },
    () => call("DELETE", "room", roomQuery(room)).then(() => `Closed “${name}”.`));

  const foundFirst = members.toSorted((a, b) => Number(b.matches ?? false) - Number(a.matches ?? false));
  showRows(find("#members"), "#member-row", foundFirst, ({ id }) => `${room.instance}/${id}`, (row, member) => fillRow(row, room, member));
  const key = `${room.instance}/${search}`;
  if (key !== shownKey) find("#members-card .scroll").scrollTo(0, 0);
  shownKey = key;
}

/** @param {HTMLElement} row @param {Room} room @param {Member} member */
function fillRow(row, room, member) {
  const { tone, why, blame } = statuses[member.status];
  const name = visible(member.name || member.user) || "(no name)";
  const queued = member.backlog_bytes + member.unreliable_queued_bytes;
  row.className = member.matches ? `${tone} found` : tone;
  setText(".id", String(member.id), row);
  setText(".name", name, row).title = [name, member.user && `user ${visible(member.user)}`, member.address].filter(Boolean).join("\n");
  find(".match", row).hidden = !member.matches;
  find(".host", row).hidden = !member.host;
  setText(".status", member.status, row).className = `chip status ${tone}`;
  setText(".why", why(member), row);
  setText(".rtt", `${member.rtt_ms.toFixed(member.rtt_ms < 10 ? 1 : 0)} ms`, row);
  setText(".jitter", `±${member.jitter_ms.toFixed(0)}`, row);
  setText(".loss", `${percent(member.loss)} / ${percent(member.upload_loss)}`, row);
  setText(".drops", member.drops_per_s ? whole(Math.ceil(member.drops_per_s)) : "–", row);
  setText(".queued", [queued && bytes(queued), member.state_queued && `${whole(member.state_queued)} keys`].filter(Boolean).join(" + ") || "–", row);
  setText(".age", member.queue_age_ms ? duration(member.queue_age_ms) : "–", row);
  setText(".budget", `${bytes(member.send_budget)}/s`, row);
  row.querySelector(".alarm")?.classList.remove("alarm");
  if (blame) find(blame, row).classList.add("alarm");
  find(".kick", row).ariaLabel = `Kick ${name}`;
  find(".kick", row).onclick = () => askToKick(room, member, name);
}

/** @param {Member} member */
function describeBan({ user, address }) {
  if (user) return `Also ban the user ${visible(user)} from this room`;
  const host = address.replace(/^\[|\]?:\d+$/g, "");
  const banned = host.includes(":") ? `the /64 network of the address ${host}` : `the address ${host}`;
  return `Also ban ${banned} from this room. This member has not signed in, so the ban keeps out everyone there.`;
}

/** @param {Room} room @param {Member} member @param {string} name */
function askToKick(room, member, name) {
  const question = { title: `Kick member ${member.id}?`, subject: name, field: "What to tell them (optional)", option: describeBan(member), confirm: "Kick" };
  ask(question, async (detail, ban) => {
    await call("POST", "room/kick", roomQuery(room), { member: member.id, detail, ban });
    return ban ? `Kicked and banned ${name}. You can lift the ban under Bans.` : `Kicked ${name}.`;
  });
}
