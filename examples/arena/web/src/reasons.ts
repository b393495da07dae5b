// The relay's reasons, in a player's words.
import { RelayError } from "tickrelay";

const endings = new Map([
  ["unreachable", "No relay answered. Check the address: it is that of the relay's WebSocket listener."],
  ["shutdown", "The relay has stopped."],
  ["timeout", "The relay has stopped answering."],
  ["reset", "The relay no longer knows this game. It has probably been restarted."],
  ["replaced", "You are playing in another tab."],
  ["too_slow", "This page could not keep up with the game."],
  ["room_full", "The room is full."],
  ["room_closed", "The room has been closed."],
  ["kicked", "You were removed from the room."],
  ["banned", "You are banned from the room."],
]);

const departures = new Map([
  ["timeout", "lost the connection"],
  ["too_slow", "could not keep up"],
  ["kicked", "was removed"],
  ["banned", "was banned"],
]);

/** Says why the player cannot play on. */
export function explainEnding(error: unknown): string {
  if (error instanceof RelayError) return endings.get(error.reason) ?? (error.detail || error.message);
  return error instanceof Error ? error.message : String(error);
}

/** Says what became of another player. */
export function explainDeparture(reason: string): string {
  return departures.get(reason) ?? "left";
}
