import { RelayError } from "./error.js";
import type { Member, Properties, Room } from "./vocabulary.js";
import { type Fields, infoOf, listOf, numberOf, propertiesOf, textOf } from "./wire.js";

const maxMembers = 1 << 12;

export interface Mirror extends Room {
  roster: Map<number, Member>;
}

function memberOf(c: Fields): Member {
  return { id: numberOf(c.member), name: textOf(c.name), user: textOf(c.user), properties: propertiesOf(c.properties), away: !!c.away };
}

function changed(properties: Properties, changes: unknown): Properties {
  const merged = Object.entries({ ...properties, ...propertiesOf(changes) });
  return propertiesOf(Object.fromEntries(merged.filter(([, value]) => value)));
}

const groupsOf = (c: Fields): number[] => listOf(c.groups).map(numberOf);
const ascending = (groups: number[]): number[] => [...new Set(groups)].sort((a, b) => a - b);

/** Applies a request that the relay has granted. No control message tells a member of its own groups. */
export function mirrorGranted(room: Mirror, request: Fields): void {
  const groups = new Set(groupsOf(request));
  if (request.op === "subscribe") room.groups = ascending([...room.groups, ...groups]);
  if (request.op === "unsubscribe") room.groups = room.groups.filter((group) => !groups.has(group));
}

/** Returns the room after a control message. */
export function mirrored(room: Mirror | undefined, c: Fields): Mirror | undefined {
  const id = numberOf(c.member);
  if (c.op === "joined") {
    return {
      ...infoOf(c.info), members: 1, self: id, host: numberOf(c.host), roster: new Map([[id, memberOf(c)]]), synced: false,
      seat: textOf(c.seat), groups: ascending(groupsOf(c)),
    };
  }
  if (!room || c.op === "left") return undefined;
  const member = room.roster.get(id) ?? memberOf({});
  switch (c.op) {
    case "synced":
      room.synced = true;
      break;
    case "member_joined":
      if (room.roster.size >= maxMembers) throw new RelayError("protocol_error", "too many members");
      room.roster.set(id, memberOf(c));
      break;
    case "member_left":
      room.roster.delete(id);
      break;
    case "member_away": case "member_back":
      member.away = c.op === "member_away";
      break;
    case "member_changed":
      member.properties = changed(member.properties, c.properties);
      break;
    case "room_changed":
      Object.assign(room, c.info ? infoOf(c.info) : {}, { properties: changed(room.properties, c.properties) });
      break;
    case "host_changed":
      room.host = numberOf(c.host);
  }
  room.members = room.roster.size;
  return room;
}
