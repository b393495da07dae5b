// The relay's JSON API. Paths are relative, so that the page works wherever it is mounted.

/**
 * @typedef {{bounds_ms: number[], counts: number[], sum_ms: number}} Histogram
 * @typedef {{version: string, listen: string, uptime_ms: number, draining: boolean, drain_left_ms?: number,
 *   sessions: number, rooms: number, buffered_bytes: number, bytes_received: number, bytes_sent: number,
 *   messages_received: number, deliveries: number, bytes_saved_received: number, bytes_saved_sent: number,
 *   resends: number, tick_overruns: number, drops: Record<string, number>, tick_duration: Histogram}} Status
 * @typedef {{game: string, name: string, instance: string}} RoomKey
 * @typedef {RoomKey & {version: string, code?: string, members: number, capacity: number, tick_rate: number,
 *   lagging: number, worst: string, locked?: boolean, hidden?: boolean}} Room
 * @typedef {{rooms: Room[], total: number}} RoomPage
 * @typedef {{id: number, name: string, user: string, address: string, host: boolean, status: string, rtt_ms: number,
 *   jitter_ms: number, silence_ms: number, loss: number, upload_loss: number, send_budget: number, queue_age_ms: number,
 *   backlog_bytes: number, unreliable_queued_bytes: number, state_queued: number, drops_per_s: number,
 *   matches?: boolean}} Member
 * @typedef {{user?: string, address?: string}} Ban
 * @typedef {{origin: number, key: number, owner: number, group: number, keep: boolean, claimable: boolean,
 *   host_owned: boolean, data: string, text?: string}} Entry
 * @typedef {{entries: Entry[], total: number, next?: string}} StatePage
 */

const tokenKey = "tickrelay-token";
const timeoutMillis = 5000;

export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

export const forgetToken = () => sessionStorage.removeItem(tokenKey);

/** Keeps the token until the tab closes. @param {string} token */
export function setToken(token) {
  if (!/^[!-~]+$/.test(token)) throw new Error("A token is printable ASCII without spaces.");
  sessionStorage.setItem(tokenKey, token);
}

/**
 * @template T
 * @param {string} method @param {string} path @param {Record<string, string>} [query] @param {object} [body]
 * @returns {Promise<T>}
 */
export async function call(method, path, query = {}, body = undefined) {
  const token = sessionStorage.getItem(tokenKey);
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(timeoutMillis),
  });
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  throw new Refusal(response.status, refusal.detail || refusal.error || response.statusText);
}

/** Names one room, and not a later one of the same name. @param {RoomKey} room */
export function roomQuery({ game, name, instance }) {
  return { game, name, instance };
}
