import { call, forgetToken, hasToken, Refusal, setToken } from "./api.js";
import { ask } from "./dialog.js";
import { find } from "./dom.js";
import { counted, timeSpan } from "./format.js";
import { showHealth, showStatus } from "./overview.js";
import { amendPlace } from "./place.js";
import { refreshRooms } from "./rooms.js";

const pollMillis = 1000;

async function refresh() {
  showStatus(await call("GET", "status"));
  find("#sign-out").hidden = !hasToken();
  if (!document.hidden) await refreshRooms();
}

function askForToken() {
  ask({ title: "This relay needs its admin token", field: "Token", secret: true, confirm: "Open" }, async (token) => {
    setToken(token);
    await refresh();
    return "";
  });
}

async function poll() {
  try {
    await refresh();
  } catch (error) {
    const locked = error instanceof Refusal && error.status === 401;
    showHealth(locked ? "needs the token" : "not answering", "bad");
    if (locked) askForToken();
  }
  setTimeout(poll, pollMillis);
}

/** @param {string} text */
async function announce(text) {
  /** @type {{rooms: number}} */
  const { rooms } = await call("POST", "announce", {}, { text });
  return `Announced in ${counted(rooms, "room")}.`;
}

/** @param {string} seconds */
async function drain(seconds) {
  if (!/^\d{0,6}$/.test(seconds)) throw new Error("Give a whole number of seconds, of up to six digits.");
  /** @type {{timeout_ms: number}} */
  const answer = await call("POST", "drain", {}, seconds ? { timeout_ms: 1000 * Number(seconds) } : {});
  return `Draining. Games have ${timeSpan(answer.timeout_ms)} left.`;
}

find("#announce-all").onclick = () => ask({ title: "Announce in every room", field: "Text", confirm: "Announce" }, announce);
find("#drain").onclick = () => ask({
  title: "Drain this relay, and stop it?",
  subject: "It opens no more rooms, and exits when its games have ended or the time is up. A drain can be shortened, but not undone.",
  field: "Seconds that games get (empty for the relay's setting)",
  confirm: "Drain",
}, drain);
find("#sign-out").onclick = () => {
  forgetToken();
  amendPlace({ search: "", page: 1, room: undefined });
  location.reload(); // which clears all that the token has shown
};

void poll();
