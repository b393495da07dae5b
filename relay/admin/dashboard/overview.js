// The header, the tiles and the charts.

import { Chart } from "./chart.js";
import { find, setText } from "./dom.js";
import { bytes, duration, short, timeSpan, whole } from "./format.js";

/** @import { Histogram, Status } from "./api.js" */

const throughput = new Chart("#throughput", { colors: ["blue", "green"], floor: 4, axis: short, value: whole, empty: "Measuring…" });
const drops = new Chart("#drops", { colors: ["amber", "red", "violet", "blue", "green", "muted"], floor: 4, axis: short, value: whole, empty: "Nothing dropped" });
const tickTime = new Chart("#tick-time", { colors: ["violet", "blue"], floor: 0.1, axis: duration, value: duration, empty: "No room is ticking" });

/** @type {Status | undefined} */
let previous;

/** @param {string} text @param {"good" | "warn" | "bad"} tone */
export function showHealth(text, tone) {
  setText("#health", text).className = `chip ${tone}`;
  if (tone === "bad") setText("#drain-left", "");
  document.body.classList.toggle("offline", tone === "bad");
}

/** @param {Status} status */
export function showStatus(status) {
  showHealth(status.draining ? "draining" : "serving", status.draining ? "warn" : "good");
  setText("#drain-left", status.drain_left_ms === undefined ? "" : `${timeSpan(status.drain_left_ms)} left`);
  setText("#drain", status.draining ? "Shorten drain" : "Drain");
  setText("#identity", `UDP ${status.listen} · up ${timeSpan(status.uptime_ms)}`).title = `Version ${status.version}`;
  setText("#sessions", whole(status.sessions));
  setText("#room-count", whole(status.rooms));
  setText("#buffered", bytes(status.buffered_bytes));
  const seconds = previous ? (status.uptime_ms - previous.uptime_ms) / 1000 : 0;
  if (seconds > 0 && seconds < 0.5) return; // too short for a rate
  if (previous && seconds > 0 && status.bytes_sent >= previous.bytes_sent) showRates(previous, status, seconds); // else it restarted
  previous = status;
}

/** @param {Status} before @param {Status} now @param {number} seconds */
function showRates(before, now, seconds) {
  const rate = (/** @type {(status: Status) => number} */ counter) => Math.max(0, counter(now) - counter(before)) / seconds;
  setText("#sending", `${bytes(rate((s) => s.bytes_sent))}/s`);
  setText("#receiving", `${bytes(rate((s) => s.bytes_received))}/s`);
  const [savedOut, savedIn] = [rate((s) => s.bytes_saved_sent), rate((s) => s.bytes_saved_received)];
  setText("#saved", `${bytes(savedOut + savedIn)}/s`).title = `${bytes(savedOut)}/s less sent, and ${bytes(savedIn)}/s less received`;
  setText("#resends", `${whole(rate((s) => s.resends))}/s`);
  setText("#overruns", `${whole(rate((s) => s.tick_overruns))}/s`);
  find("#overruns").title = `${whole(now.tick_overruns)} since the relay started`;

  const at = performance.now() / 1000;
  throughput.add({ at, values: { deliveries: rate((s) => s.deliveries), received: rate((s) => s.messages_received) } });
  const causes = Object.keys(now.drops).filter((cause) => now.drops[cause] > before.drops[cause]);
  drops.add({ at, values: Object.fromEntries(causes.map((cause) => [cause, rate((s) => s.drops[cause])])) });
  tickTime.add({ at, values: summarize(before.tick_duration, now.tick_duration) });
}

/** The percentile is interpolated within its bucket. @param {Histogram} before @param {Histogram} now @returns {Record<string, number>} */
function summarize(before, now) {
  const counts = now.counts.map((count, i) => count - before.counts[i]);
  const total = counts.reduce((sum, count) => sum + count);
  if (total <= 0) return {};
  let bucket = 0, rank = 0.95 * total;
  for (; rank > counts[bucket]; bucket++) rank -= counts[bucket];
  const low = now.bounds_ms[bucket - 1] ?? 0, high = now.bounds_ms[bucket] ?? low;
  return { "95th percentile": low + ((high - low) * rank) / counts[bucket], mean: (now.sum_ms - before.sum_ms) / total };
}
