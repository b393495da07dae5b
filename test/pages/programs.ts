// The programs in bin/, which the make targets build.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const patience = 60_000;

export async function eventually<T>(what: string, find: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + patience; Date.now() < deadline; ) {
    const found = await find();
    if (found) return found;
    await pause(30);
  }
  assert.fail(`gave up waiting until ${what}`);
}

export interface Program {
  lines: string[];
  write(line: string): void;
  stop(signal?: NodeJS.Signals): void;
  /** Resolves with the pattern's first group, or else with all that it matches. */
  prints(pattern: RegExp): Promise<string>;
}

/** The program ends with the test at the latest. */
export function run(t: TestContext, name: string, ...args: string[]): Program {
  const path = fileURLToPath(new URL(`../../bin/${name}`, import.meta.url));
  const child = spawn(path, args, { stdio: ["pipe", "pipe", "ignore"], timeout: 5 * patience, killSignal: "SIGKILL" });
  t.after(() => child.kill("SIGKILL"));
  const lines: string[] = [];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  return {
    lines,
    write: (line) => void child.stdin.write(`${line}\n`),
    stop: (signal) => void child.kill(signal),
    prints: (pattern) => eventually(`${name} prints ${String(pattern)}`, () => lines.map((line) => pattern.exec(line)?.at(-1)).find(Boolean)),
  };
}
