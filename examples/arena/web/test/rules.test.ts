import assert from "node:assert/strict";
import { test } from "node:test";

import cases from "../../../../internal/arena/testdata/rules.json" with { type: "json" };
import * as rules from "../src/rules.js";

const hex = (data: Uint8Array): string => Buffer.from(data).toString("hex");
const bytes = (text: string): Uint8Array => Buffer.from(text, "hex");
const at = (x: number, y: number, moving = false): rules.Pose => ({ x, y, heading: 0, moving });

test("the rules give the same results as in Go", () => {
  const { room, poseKey, chatChannel, maxChat, sendIntervalMs } = rules;
  assert.deepEqual({ ...rules.game, room, poseKey, chatChannel, maxChat, sendIntervalMs, score: rules.scoreProperty, gems: rules.gemProperties.join(" ") }, cases.names);
  for (const member of cases.members) {
    const { x, y } = rules.spawn(member.id);
    assert.deepEqual({ id: member.id, x, y, color: rules.color(member.id) }, member);
  }
  for (const { x, y, dx, dy, ms, wire } of cases.steps) {
    assert.equal(hex(rules.encodePose(rules.step(at(x, y), dx, dy, ms))), wire);
    assert.equal(hex(rules.encodePose(rules.decodePose(bytes(wire)) ?? at(0, 0))), wire);
  }
  for (const { from, to, moving, t, x } of cases.blends) assert.equal(rules.blend(at(from, 0), at(to, 0, moving), t).x, x);
  for (const bad of cases.badPoses) assert.equal(rules.decodePose(bytes(bad)), undefined, bad);
  assert.equal(hex(rules.encodeChat(cases.chat.text)), cases.chat.wire);
  for (const bad of cases.badChats) assert.equal(rules.decodeChat(bytes(bad)), undefined, bad);
  for (const [value, outcome] of Object.entries(cases.gems)) {
    const gem = rules.parseGem(value);
    assert.equal(gem === undefined ? "none" : rules.touches(at(100, 100), gem) ? "touched" : "far", outcome, value);
  }
  for (const [value, count] of Object.entries(cases.counts)) assert.equal(rules.parseCount(value), count, value);
});
