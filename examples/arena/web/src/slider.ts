import type { Client } from "tickrelay";

import { byID } from "./dom.js";
import { ignore } from "./network.js";
import { parseCount } from "./rules.js";

/** Shows and sets a number in a room property. The elements are named after it. */
export class Slider {
  readonly #input: HTMLInputElement;
  readonly #output: HTMLOutputElement;
  /** Changes that the relay has not answered. Until it has, the room's value is behind the finger. */
  #unanswered = 0;

  constructor(client: Client, readonly property: string, private readonly unit: string) {
    const input = byID(property, HTMLInputElement);
    this.#input = input;
    this.#output = byID(`${property}-value`, HTMLOutputElement);
    input.oninput = () => {
      this.#showValue();
      this.#unanswered++;
      void client.setRoomProperties({ [property]: input.value }).catch(ignore).then(() => this.#unanswered--);
    };
    input.onpointerup = () => setTimeout(() => input.blur()); // gives the arrow keys back to the game
  }

  follow(value: string | undefined): void {
    if (this.#unanswered === 0) this.#input.valueAsNumber = parseCount(value);
    this.#showValue();
  }

  #showValue(): void {
    this.#output.value = this.#input.value + this.unit;
  }
}
