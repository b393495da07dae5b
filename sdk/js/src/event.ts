import type { Reason } from "./error.js";
import type { Mode, Properties, StateID } from "./vocabulary.js";

/** One thing that happened. The application may keep its data. Later releases may add types. */
export type RelayEvent =
  | { type: "message"; from: number; data: Uint8Array; mode: Mode; channel: number; tick: number }
  /** from is the owner, and tick that of the write. */
  | { type: "state"; id: StateID; from: number; data: Uint8Array; tick: number }
  /** If hidden, the entry still exists, but outside the client's groups. */
  | { type: "state_removed"; id: StateID; hidden: boolean }
  | { type: "connected"; user: string }
  /** from is the client's own ID. The roster and the state follow, and then "synced". If rejoined, the state includes the client's own. */
  | { type: "joined"; from: number; host: number; seat: string; rejoined: boolean }
  | { type: "synced" }
  /** After "left" the client goes on. "closed" is the last event. */
  | { type: "left" | "closed"; reason: Reason; detail: string }
  /** Also for those already there. */
  | { type: "member_joined"; from: number; name: string; user: string; properties: Properties }
  | { type: "member_left"; from: number; reason: Reason }
  | { type: "member_away"; from: number }
  /** If rejoined, the member has reclaimed its seat, perhaps without having been away, and has missed messages. */
  | { type: "member_back"; from: number; rejoined: boolean }
  /** properties are those that changed; none if the room's options did. */
  | { type: "member_changed" | "room_changed"; from: number; properties: Properties }
  | { type: "host_changed"; host: number }
  /**
   * id names the entry of a refused write, or of "state_deleted". from is the host of "undelivered".
   * deadline is the milliseconds from a "draining" until the room ends, or 0 if there is no limit.
   */
  | { type: "notice"; reason: Reason; detail: string; id: StateID; from: number; deadline: number };
