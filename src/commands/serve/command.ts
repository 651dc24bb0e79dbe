import { once, setMaxListeners } from "node:events";
import type { AddressInfo } from "node:net";
import { isIP } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { SecureContextOptions } from "node:tls";
import { setFlagsFromString } from "node:v8";
import type { Finding } from "../../cluster/finding.ts";
import { loadConfig } from "../../engine/config.ts";
import { Engine } from "../../engine/engine.ts";
import { loadSnapshot } from "../../input/load.ts";
import { Api } from "../../kube/api.ts";
import { Compactor } from "../../kube/compact.ts";
import { loadCredentials } from "../../kube/credentials.ts";
import { LiveCluster } from "../../kube/live-cluster.ts";
import { TIMING } from "../../kube/reflector.ts";
import { SYSTEM_CLOCK } from "../../plumbing/clock.ts";
import { InputError, messageOf } from "../../plumbing/errors.ts";
import { keysRead, kindsRead } from "../../rules/index.ts";
import { type App, buildApp } from "../../server/app.ts";
import { withLogging } from "../../server/logging.ts";
import { Metrics } from "../../server/metrics.ts";
import { withShedding } from "../../server/overload.ts";
import { checkReach, ReachWatch, withReach } from "../../server/reach.ts";
import { Peers, withRelay } from "../../server/relay.ts";
import type { Reviewer } from "../../server/review.ts";
import { Certificates, expiryOf, knownClients } from "../../server/tls/certificates.ts";
import { ClientAuthority, firstCertificate, keepCurrent } from "../../server/tls/reload.ts";
import { EventRecorder } from "../../steering/events.ts";
import { LimitProbe } from "../../steering/limit-probe.ts";
import { STEERING } from "../../steering/new-pod.ts";
import { loggerAt } from "../log.ts";
import { certificateSource } from "./certificate-source.ts";
import { ownAddress, Replica } from "./replica.ts";

export interface ServeFlags {
  readonly kubeconfig?: string;
  readonly snapshot?: readonly string[];
  readonly config?: string;
  readonly host?: string;
  readonly port: number;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly clientCa?: string;
  readonly leaderElect?: boolean;
  readonly advertiseAddress?: string;
  readonly namespace?: string;
}

function checkFlags({ tlsCert, tlsKey, advertiseAddress }: ServeFlags): void {
  if (!tlsCert !== !tlsKey) throw new InputError("--tls-cert and --tls-key go together");
  if (advertiseAddress !== undefined && !isIP(advertiseAddress)) {
    throw new InputError(`--advertise-address ${JSON.stringify(advertiseAddress)} is not an IP address`);
  }
}

/** How long a replica serves on after SIGTERM, while the API servers learn that it has left the Service. */
const DRAIN_MS = 5000;

const SIZING_POLL_MS = 250;

async function listen(app: Pick<App, "listen">, host: string, port: number): Promise<string> {
  try {
    return await app.listen({ host, port });
  } catch (error) {
    if (host === "::" && (error as NodeJS.ErrnoException).code === "EAFNOSUPPORT") return listen(app, "0.0.0.0", port);
    throw new InputError(`cannot listen on ${host} port ${port}: ${messageOf(error)}`);
  }
}

/** Ahead of the next pod, which would otherwise wait for it. */
async function keepPoolsSized(engine: Engine, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    if (!engine.cluster.staleness()) await engine.sizePools();
    await sleep(SIZING_POLL_MS, undefined, { signal }).catch(() => undefined);
  }
}

export async function serve(flags: ServeFlags, version: string): Promise<void> {
  checkFlags(flags);
  // On a large node V8 lets the heap grow to four times what is live, and knows nothing of what a pod may use.
  setFlagsFromString("--heap-growing-percent=20");
  // Some of each listed page lives on, from which V8 would conclude that all of it belongs in the old generation.
  setFlagsFromString("--no-allocation-site-pretenuring");
  const config = loadConfig(flags.config);
  const log = loggerAt(config.logLevel);
  const clientCa = flags.clientCa ? new ClientAuthority(flags.clientCa) : undefined;
  const [stopping, running] = [new AbortController(), new AbortController()];
  setMaxListeners(0, running.signal);
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => stopping.abort());

  const api = flags.snapshot ? undefined : new Api(await loadCredentials(flags.kubeconfig));
  const live = api && new LiveCluster(api, kindsRead(config), log, TIMING, new Compactor(keysRead(config)));
  const engine = new Engine({
    steering: STEERING,
    cluster: live ?? loadSnapshot(flags.snapshot ?? [], keysRead(config)),
    config,
  });
  const events = api && new EventRecorder(api, log, engine.clock);
  const record = (finding: Finding): void => events?.record(finding);
  const namespace = flags.namespace ?? api?.credentials.namespace ?? "default";
  const replica = api && new Replica({ engine, api, log, namespace, record });
  const isLeader = (): boolean => replica?.isLeader ?? true;

  const host = flags.host ?? (api?.credentials.inCluster ? "::" : "127.0.0.1");
  const source = await certificateSource({ flags, config, api, namespace, host, log, isLeader });
  const material = await firstCertificate(source, log, stopping.signal);
  if (!material) return api?.close();
  const certificates = new Certificates(material);
  const secureContext = (): SecureContextOptions => ({
    cert: certificates.current.cert,
    key: certificates.current.key,
    ca: clientCa?.current,
  });

  const reach = new ReachWatch();
  const metrics =
    config.metrics.port === undefined
      ? undefined
      : new Metrics({
          counts: () => replica?.controllers?.counts(),
          marks: () => replica?.controllers?.marks(),
          isLeader,
          isStale: () => engine.cluster.staleness() !== undefined,
          reach: () => reach.outcomes.values(),
          cacheAges: () => live?.reflectors ?? [],
          certificateExpiry: () => expiryOf(certificates.current.cert),
        });
  const peers = new Peers(certificates);
  const judge: Reviewer = async (request, deadlineMs) => {
    const verdict = await engine.review(request, deadlineMs);
    // Only the leader can have the marks ready for a pod that is being created.
    if (verdict.expected && !request.dryRun) await replica?.controllers?.expected.prepareFor(verdict.expected);
    return verdict;
  };
  const relayed =
    replica && flags.leaderElect
      ? withRelay(judge, {
          leadership: replica,
          peers,
          clock: SYSTEM_CLOCK,
          log,
          onAllowed: (request) =>
            void engine.enter(request).catch((err: unknown) => log.error({ err }, "review failed")),
          count: (level) => metrics?.countRelayed(level),
        })
      : judge;
  // The relay is innermost, so that a binding that waits for the leader is shed and timed like any other review.
  const review = withLogging(withShedding(relayed, SYSTEM_CLOCK, running.signal), log, record);
  const asksAboutLimits = config.volumeLimits === undefined && engine.rules.some(({ marks }) => marks?.limit);
  const probe = api && asksAboutLimits ? new LimitProbe(engine, api, log) : undefined;
  const unready = (): string | undefined => {
    if (stopping.signal.aborted) return "shutting down";
    if (live?.synced === false) return live.staleness();
    return probe?.hasAsked === false ? "asking about volume limits" : undefined;
  };
  const about = (): Record<string, string> => ({
    version,
    expires: String(expiryOf(certificates.current.cert)),
    volumeLimits: String(engine.config.volumeLimits ?? ""),
  });
  const app = buildApp({
    review: withReach(metrics?.measure(review) ?? review, about),
    unready,
    forbidden: () => replica?.controllers?.forbidden(),
    log,
    tls: { ...secureContext(), requestCert: Boolean(clientCa), rejectUnauthorized: false },
    admits: clientCa ? knownClients(certificates) : undefined,
    isLeader: flags.leaderElect ? isLeader : undefined,
  });
  certificates.on("change", () => {
    app.server.setSecureContext(secureContext());
    log.info({ expires: new Date(expiryOf(certificates.current.cert)).toISOString() }, "loaded a certificate");
  });

  const url = await listen(app, host, flags.port);
  const metricsApp = metrics?.buildApp();
  const metricsUrl = metricsApp && (await listen(metricsApp, host, config.metrics.port ?? 0));
  log.info({ url, metricsUrl, cluster: api?.credentials.server.origin ?? "snapshot" }, "listening");

  const address = {
    host: flags.advertiseAddress ?? ownAddress(host),
    port: (app.server.address() as AddressInfo).port,
  };
  if (!flags.leaderElect) replica?.start();
  const loops = [
    live?.run(running.signal),
    keepPoolsSized(engine, running.signal),
    probe?.run(SYSTEM_CLOCK, running.signal),
    // The check needs the right to create a Lease.
    api &&
      flags.leaderElect &&
      reach.run(() => checkReach(api, namespace, address.port), log, SYSTEM_CLOCK, stopping.signal),
    keepCurrent(certificates, source, log, running.signal),
    clientCa?.follow(() => app.server.setSecureContext(secureContext()), log, running.signal),
    api && flags.leaderElect && replica?.compete(api, namespace, address, running.signal),
  ];

  if (!stopping.signal.aborted) await once(stopping.signal, "abort");
  log.info("shutting down");
  await Promise.all([replica?.resign(), (api?.credentials.inCluster || flags.leaderElect) && sleep(DRAIN_MS)]);
  await Promise.all([app.close(), metricsApp?.close(), replica?.stop()]);
  running.abort();
  peers.close();
  api?.close();
  await Promise.all(loops);
}
