/** Time, as everything that waits is given it, so that a test can move it by hand. */
export interface Clock {
  /** Epoch milliseconds, to compare with the timestamps of objects. */
  now(): number;
  /** Milliseconds from an arbitrary start. Unlike `now`, it never jumps. */
  elapsed(): number;
  /** Returns the function that cancels the call. With 0 it comes in the event loop's next turn. */
  after(ms: number, call: () => void): () => void;
}

export const SYSTEM_CLOCK: Clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  after(ms, call) {
    if (ms > 0) return clearTimeout.bind(undefined, setTimeout(call, ms));
    return clearImmediate.bind(undefined, setImmediate(call));
  },
};

/** Resolves after `ms`, or as soon as `signal` is aborted. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      cancel();
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const cancel = clock.after(ms, wake);
    if (signal?.aborted) wake();
    else signal?.addEventListener("abort", wake);
  });
}
