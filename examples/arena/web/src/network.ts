import { RelayError, connect, tickTime, type Client, type RelayEvent } from "tickrelay";

import * as rules from "./rules.js";
import { World } from "./world.js";

const maxUnsent = 5;

/** Keeps a world in step with a room. */
export class Session {
  readonly world = new World();
  readonly client: Client;
  /** The player's chat lines that have not come back yet. Over a cut connection they wait in the client. */
  readonly unsent: { text: string; at: number }[] = [];
  #taking = false;
  #sent = "";

  constructor(address: string, name: string) {
    this.client = connect(address, { name, ...rules.game, seatStorage: () => sessionStorage });
  }

  /** Plays until the session ends, and rejects with why. */
  async run(): Promise<never> {
    const gems = Object.fromEntries(rules.gemProperties.map((key) => [key, rules.randomGem()]));
    const timer = setInterval(() => this.#sendPose(), rules.sendIntervalMs);
    try {
      await this.client.join({ room: rules.room, options: { properties: gems } });
      // Not in the frame loop, which stops while the tab is hidden.
      for (;;) this.#apply(await this.client.next());
    } finally {
      clearInterval(timer);
      this.close();
    }
  }

  #apply(event: RelayEvent): void {
    const { world, client } = this;
    switch (event.type) {
      case "joined":
        this.#sent = "";
        world.enter(event.from, client.room);
        break;
      case "synced":
        world.synced = true;
        break;
      case "member_joined":
        world.addPlayer(event.from, event.name, event.properties);
        break;
      case "member_left":
        world.removePlayer(event.from, event.reason);
        break;
      case "member_away":
        world.setAway(event.from);
        break;
      case "member_back":
        world.setBack(event.from, event.rejoined);
        break;
      case "member_changed":
        world.changeMember(event.from, event.properties);
        break;
      case "room_changed":
        if (world.changeRoom(event.from, event.properties)) {
          client.setMemberProperties(0, { [rules.scoreProperty]: String(world.me?.score) }).catch(ignore);
        }
        break;
      case "state":
        if (event.id.key === rules.poseKey) world.addPose(event.from, tickTime(event.tick, client.clock().tickRate), rules.decodePose(event.data));
        break;
      case "message":
        if (event.channel !== rules.chatChannel) break;
        if (event.from === client.self) this.unsent.shift();
        world.addChat(event.from, rules.decodeChat(event.data));
        break;
      case "left":
        throw new RelayError(event.reason, event.detail);
    }
  }

  /** Moves the other players, and tries for a gem that the player touches. Call it each frame. */
  update(): void {
    const { world, client } = this;
    // Far enough in the past that the next pose has arrived, even if one was lost.
    world.showAt(client.clock().time - 2 * rules.sendIntervalMs - client.stats().rtt / 2);
    const key = world.touchedGem();
    if (key === undefined || this.#taking) return;
    this.#taking = true;
    // The relay moves the gem only if it is still there, so of all who ask, one gets it.
    void client.setRoomProperties({ [key]: rules.randomGem() }, { [key]: world.room[key] ?? "" }).catch(ignore).then(() => (this.#taking = false));
  }

  /** As state, a pose is sent once, and still reaches late joiners. A player who returns has its last one by "synced". */
  #sendPose(): void {
    if (!this.world.me || !this.world.synced || !this.client.room) return;
    const data = rules.encodePose(this.world.me.pose);
    if (data.join() !== this.#sent) this.client.setState(rules.poseKey, data);
    this.#sent = data.join();
  }

  canSay(): boolean {
    return this.unsent.length < maxUnsent;
  }

  say(text: string): void {
    // To everyone, so that all logs have one order.
    this.client.trySend({ data: rules.encodeChat(text), mode: "ordered", channel: rules.chatChannel, to: "everyone" });
    this.unsent.push({ text, at: performance.now() });
  }

  close(): void {
    this.client.close().catch(ignore);
  }
}

/** For a lost race, and for the end of the session, which run() reports. */
export function ignore(): void {}
