// Preloaded into a server under test. It answers each message from the benchmark with the process's own figures.
import { monitorEventLoopDelay, PerformanceObserver } from "node:perf_hooks";
import { getHeapStatistics } from "node:v8";

let delay;
let collectionMs = 0;
let decisions = [];

/** Times the engine from outside, and only on request, so that the product carries no code for benchmarks. */
async function timeDecisions() {
  const { Engine } = await import("../dist/engine/engine.js");
  const { review } = Engine.prototype;
  Engine.prototype.review = async function timed(...args) {
    const began = performance.now();
    const verdict = await review.apply(this, args);
    decisions.push(performance.now() - began);
    return verdict;
  };
}

process.on("disconnect", () => process.exit());
process.on("message", async (ask) => {
  if (ask.timeDecisions) await timeDecisions();
  if (ask.watchStalls) {
    delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    new PerformanceObserver((list) => {
      for (const { duration } of list.getEntries()) collectionMs = Math.max(collectionMs, duration);
    }).observe({ entryTypes: ["gc"] });
  }
  const { user, system } = process.cpuUsage();
  process.send({
    cpuMs: (user + system) / 1000,
    rssMiB: process.memoryUsage.rss() / 2 ** 20,
    peakMiB: process.resourceUsage().maxRSS / 1024,
    heapMiB: getHeapStatistics().used_heap_size / 2 ** 20,
    stallMs: (delay?.max ?? 0) / 1e6,
    collectionMs,
    decisions,
  });
  decisions = [];
});
