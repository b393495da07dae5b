// The trial's member in a browser. It plays by ../rules.go, takes orders on a WebSocket of the page's own
// site, and reports there in the lines of ../event.go.
import { type RelayEvent, connect } from "../../../sdk/js/src/index.js";

const tickMillis = 50;
const ticksPerMessage = 5;
const reportMillis = 100;

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const now = (): number => Date.now() * 1000;
const padded = (value: number, digits: number): string => String(value).padStart(digits, "0");

const trial = new WebSocket(`ws://${location.host}/orders`);
await new Promise((resolve) => trial.addEventListener("open", resolve));
const client = connect(location.hash.slice(1));

let lines = "";
let writes = 0;
let sent = 0;
let frames: number | undefined;

function report(kind: string, member = 0, origin = 0, key = 0, text = ""): void {
  lines += `${now()} ${kind} ${member} ${origin} ${key} ${text}\n`;
}

function sendNumbered(): void {
  report("sent");
  client.trySend({ mode: "ordered", data: encoder.encode(padded(++sent, 32)) });
}

function playFrame(): void {
  const position = `${padded(++writes, 15)}:${padded(now(), 16)}`;
  report("wrote", 0, client.self, 0, position);
  client.setState(0, encoder.encode(position));
  if (writes % ticksPerMessage === 0) sendNumbered();
}

function handle(e: RelayEvent): void {
  if (e.type === "state") report(e.type, e.from, e.id.origin, e.id.key, decoder.decode(e.data));
  else if (e.type === "state_removed") report(e.type, 0, e.id.origin, e.id.key);
  else if (e.type === "message") report(e.type, e.from, 0, e.channel, decoder.decode(e.data));
  else report(e.type, "from" in e ? e.from : 0, "host" in e ? e.host : 0, 0, "reason" in e ? e.reason : "");
  if (e.type === "notice" && e.reason === "draining") sendNumbered();
}

addEventListener("error", ({ message }) => report("refused", 0, 0, 0, message));
trial.addEventListener("message", ({ data }) => {
  clearInterval(frames);
  if (data === "play\n") frames = window.setInterval(playFrame, tickMillis);
  else report("stopped");
});
setInterval(() => {
  if (lines) trial.send(lines);
  lines = "";
}, reportMillis);

await client.join({ room: "trial" });
for await (const event of client) handle(event);
