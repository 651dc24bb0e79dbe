/** Bounds how many nodes carry the taint, so that a wrong CNI setting cannot close a whole cluster. */
export class TaintAllowance {
  readonly #most: number;
  readonly #granted = new Set<string>();
  readonly #waiting = new Set<string>();

  constructor(most: number) {
    this.#most = most;
  }

  /** Whether a node that wants the taint may carry it. */
  grants(node: string): boolean {
    if (this.#granted.size < this.#most) this.#granted.add(node);
    const isGranted = this.#granted.has(node);
    this.#waiting[isGranted ? "delete" : "add"](node);
    return isGranted;
  }

  granted(): string[] {
    return [...this.#granted];
  }

  /** A node keeps its place for as long as it `carries` the taint. Returns the nodes that may now have it. */
  giveUp(node: string, carries: boolean): string[] {
    this.#waiting.delete(node);
    return !carries && this.#granted.delete(node) ? [...this.#waiting] : [];
  }
}
