import { setImmediate } from "node:timers/promises";

/** The longest that a list or a backlog of events may block the event loop, which reviews need. */
const SLICE_MS = 5;

let latest: Promise<void> = Promise.resolve();

/** Resolves in a turn of the event loop that no other caller gets. After a 410, every kind is listed at once. */
export function ownTurn(): Promise<void> {
  latest = latest.then(() => setImmediate());
  return latest;
}

export async function inSlices<T>(items: Iterable<T>, visit: (item: T) => void): Promise<void> {
  let until = 0;
  for (const item of items) {
    if (performance.now() > until) {
      await ownTurn();
      until = performance.now() + SLICE_MS;
    }
    visit(item);
  }
}

/** Works through the items in their order, with at most `count` under way. Rejects as soon as one does. */
export async function fewAtATime<T>(
  count: number,
  items: readonly T[],
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  const queue = items.values();
  const worker = async (): Promise<void> => {
    for (const item of queue) await work(item);
  };
  await Promise.all(items.slice(0, count).map(worker));
}
