// A process that plays the API server of a large cluster: paged lists, watches and churn, on loopback.
import { readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { createServer } from "node:https";
import * as make from "./fixtures.ts";
import { POD_SHAPES, withShape } from "./hostile-reviews.ts";

const nodes = Number(process.argv[2]);
const pools = Number(process.env.BENCH_POOLS ?? 1);
const pods = nodes * make.PODS_PER_NODE;
const generations = new Uint16Array(pods);
const versions = new Uint32Array(pods).fill(1);
let version = 1;

function stamped(raw, at: number) {
  raw.metadata.resourceVersion = String(at);
  return raw;
}

const podAt = (number: number) =>
  number < pods ? stamped(make.pod(number, generations[number]), versions[number]) : make.waitingPod(number - pods);

const COLLECTIONS: Record<string, [count: number, item: (number: number) => object]> = {
  pods: [pods + make.WAITING, podAt],
  nodes: [nodes, make.node],
  nodeclaims: [nodes, make.nodeClaim],
  csinodes: [nodes, make.csiNode],
  daemonsets: [make.DAEMONS.length, (number) => make.daemonSet(number)],
  persistentvolumeclaims: [nodes * make.CLAIMS_PER_NODE, make.claim],
  persistentvolumes: [nodes * make.CLAIMS_PER_NODE, make.volume],
  nodepools: [pools, (number) => (pools > 1 ? make.teamPool(number) : make.nodePool())],
  ec2nodeclasses: [1, () => make.nodeClass()],
};

const watches = new Map<ServerResponse, string>();
/** The latest pod events, for a watch that resumes. */
const history: { version: number; line: string }[] = [];
const lineOf = (type: string, object: object) => `${JSON.stringify({ type, object })}\n`;
let listedPods = 0;
let writes = 0;
/** Of single pods. */
let reads = 0;

function emit(type: string, raw): void {
  const line = lineOf(type, stamped(raw, ++version));
  history.push({ version, line });
  if (history.length > 30_000) history.splice(0, 5000);
  for (const [response, plural] of watches) if (plural === "pods") response.write(line);
}

function expire(response: ServerResponse): void {
  watches.delete(response);
  response.end(lineOf("ERROR", { code: 410, message: "too old resource version" }));
}

function watch(plural: string, query: URLSearchParams, response: ServerResponse) {
  response.flushHeaders();
  const since = Number(query.get("resourceVersion"));
  if (plural === "pods") {
    if (since + 1 < (history[0]?.version ?? 0)) return expire(response);
    for (const event of history) if (event.version > since) response.write(event.line);
  }
  watches.set(response, plural);
  const timer = setTimeout(
    () => watches.delete(response) && response.end(),
    Number(query.get("timeoutSeconds")) * 1000,
  );
  response.on("close", () => {
    watches.delete(response);
    clearTimeout(timer);
  });
}

/** For the watchdog: every node bears every mark, which no write removes, and label selectors are obeyed. */
let isMarked = false;

const isDaemon = (number: number) => number < pods && number % make.PODS_PER_NODE < make.DAEMONS.length;

function withMarks(plural: string, number: number, raw) {
  const annotate = (more: object) =>
    Object.assign(raw.metadata, { annotations: { ...raw.metadata.annotations, ...more } });
  if (plural === "pods" && number % make.PODS_PER_NODE === 0)
    raw.metadata.labels = { ...raw.metadata.labels, "slotkeeper.io/full.slots-2": "true" };
  if (plural === "nodes") {
    annotate({ "slotkeeper.io/holds-node": "true", "slotkeeper.io/volume-limits": "s3=0" });
    raw.spec = { ...raw.spec, taints: [{ key: "slotkeeper.io/no-addresses", effect: "NoSchedule" }] };
  }
  if (plural === "csinodes") {
    annotate({ "volume-limit.slotkeeper.io/s3": "0" });
    raw.spec = { drivers: [...raw.spec.drivers, { name: "s3", allocatable: { count: 0 } }] };
  }
  return raw;
}

function markedList(plural: string, query: URLSearchParams, accept: string): object {
  const [count, item] = COLLECTIONS[plural] ?? [0];
  const selector = query.get("labelSelector");
  const items = [];
  let next = Number(query.get("continue"));
  for (; next < count && items.length < Number(query.get("limit")); next++) {
    if (selector && selector !== `${isDaemon(next) ? "" : "!"}pod-template-generation`) continue;
    const raw = withMarks(plural, next, item(next));
    items.push(accept.includes("PartialObjectMetadataList") ? { metadata: raw.metadata } : raw);
  }
  return { metadata: { continue: next < count ? String(next) : undefined }, items };
}

function list(plural: string, query: URLSearchParams): object {
  const [count, item] = COLLECTIONS[plural] ?? [0];
  const [from, at] = (query.get("continue") ?? `0/${version}`).split("/").map(Number);
  const to = Math.min(count, from + Number(query.get("limit") ?? count));
  if (plural === "pods" && to === count) listedPods++;
  const items = Array.from({ length: to - from }, (_, offset) => item(from + offset));
  return { metadata: { resourceVersion: String(at), continue: to < count ? `${to}/${at}` : undefined }, items };
}

const [cert, key] = process.argv.slice(3).map((file) => readFileSync(file));
const server = createServer({ cert, key }, (request, response) => {
  const { pathname, searchParams } = new URL(request.url, "http://localhost");
  const plural = pathname.split("/").at(-1);
  request.resume();
  if (request.method !== "GET") writes++;
  else if (pathname.includes("/pods/")) reads++;
  if (isMarked && request.method !== "GET") response.end(JSON.stringify(make.node(0)));
  else if (isMarked && plural in COLLECTIONS)
    response.end(JSON.stringify(markedList(plural, searchParams, request.headers.accept)));
  else if (request.method !== "GET" || /\/(namespaces\/.*|nodes)\/[^/]+$/.test(pathname))
    response.writeHead(404).end("{}");
  else if (searchParams.get("watch")) watch(plural, searchParams, response);
  else response.end(JSON.stringify(list(plural, searchParams)));
});
server.keepAliveTimeout = 120_000;

let replaced = 0;

/** Replaces one workload, in four events. A prime stride visits every place in turn. */
function replacePod() {
  const number = (++replaced * 7919) % pods;
  if (number % make.PODS_PER_NODE < make.DAEMONS.length) return replacePod();
  emit("DELETED", make.pod(number, generations[number]++));
  emit("ADDED", make.pod(number, generations[number], "new"));
  emit("MODIFIED", make.pod(number, generations[number], "bound"));
  emit("MODIFIED", make.pod(number, generations[number]));
  versions[number] = version;
}

let added = 0;

/** Adds starting pods with a bucket and a shape to a node; or without a node, waiting ones. Returns the last. */
function addHostile({ shape, count, node, pods }) {
  let raw: object;
  for (let each = 0; each < pods; each++) {
    const plain = make.pod((node ?? 0) * make.PODS_PER_NODE + 5, 2000 + ++added, node === undefined ? "new" : "bound");
    raw = withShape(plain, POD_SHAPES[shape](count, `w${added}x`));
    emit("ADDED", raw);
  }
  const { name, namespace, uid } = raw.metadata;
  return { name, namespace, uid };
}

/** Changes what a team's pool can launch, or what a daemon asks for on every pool's nodes. */
function change(plural: "nodepools" | "daemonsets"): void {
  const raw = plural === "nodepools" ? make.teamPool(version % pools, version) : make.daemonSet(4, version);
  const line = lineOf("MODIFIED", stamped(raw, ++version));
  for (const [response, watched] of watches) if (watched === plural) response.write(line);
}

let churn: NodeJS.Timeout | undefined;
process.on("disconnect", () => process.exit());
process.on("message", ({ podsPerSecond, relist, hostile, changes, marked }) => {
  isMarked ||= marked;
  if (changes) change(changes);
  if (podsPerSecond !== undefined) {
    clearInterval(churn);
    if (podsPerSecond > 0) churn = setInterval(replacePod, 1000 / podsPerSecond);
  }
  if (relist) for (const response of watches.keys()) expire(response);
  const waiting = hostile && addHostile(hostile);
  process.send({ listedPods, writes, reads, waiting, watchesPods: [...watches.values()].includes("pods") });
});
server.listen(0, "127.0.0.1", () => process.send({ port: server.address().port }));
