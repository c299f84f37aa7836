import { createHash } from "node:crypto";

/** Marsaglia's xorshift128. One seed gives one sequence. */
export class Random {
  private readonly state;

  constructor(seed) {
    this.state = new Uint32Array(Uint8Array.from(createHash("md5").update(String(seed)).digest()).buffer);
  }

  below = (limit) => {
    const { state } = this;
    const mixed = state[0] ^ (state[0] << 11);
    [state[0], state[1], state[2]] = [state[1], state[2], state[3]];
    state[3] = state[3] ^ (state[3] >>> 19) ^ mixed ^ (mixed >>> 8);
    return Math.floor((state[3] / 2 ** 32) * limit);
  };

  between = (least, most) => least + this.below(most - least + 1);
  chance = (probability) => this.below(1e9) < probability * 1e9;
  pick = (choices) => choices[this.below(choices.length)];

  /** One of the keys, each as often as its value says. */
  weighted(weights) {
    let left = this.below(Object.values(weights).reduce((sum, weight) => sum + weight));
    return Object.keys(weights).find((key) => (left -= weights[key]) < 0);
  }
}
