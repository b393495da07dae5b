import { call, Refusal, setToken } from "./api.js";
import { ask } from "./dialog.js";
import { find } from "./dom.js";
import { showHealth, showStatus } from "./overview.js";
import { refreshRooms } from "./rooms.js";

const pollMillis = 1000;

async function refresh() {
  showStatus(await call("GET", "status"));
  if (!document.hidden) await refreshRooms();
}

function askForToken() {
  ask({ title: "This relay needs its admin token", field: "Token", secret: true, confirm: "Open" }, async (token) => {
    setToken(token);
    await refresh();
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

find("#announce-all").onclick = () => ask({ title: "Announce in every room", field: "Text", confirm: "Announce" },
  (text) => call("POST", "announce", {}, { text }));

void poll();
