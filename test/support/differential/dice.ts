import { createHash } from "node:crypto";

/** Draws come from a hash, so that a seed means the same cluster whatever the versions of Node and the packages. */
export class Dice {
  readonly #seed: number | string;
  #draws = 0;

  constructor(seed: number | string) {
    this.#seed = seed;
  }

  between(least: number, most: number): number {
    const draw = createHash("sha256")
      .update(`${this.#seed}:${this.#draws++}`)
      .digest()
      .readUInt32BE();
    return least + (draw % (most - least + 1));
  }

  percent(chance: number): boolean {
    return this.between(1, 100) <= chance;
  }

  oneOf<const T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }

  maybe<const T>(chance: number, value: T): T | undefined {
    return this.percent(chance) ? value : undefined;
  }
}
