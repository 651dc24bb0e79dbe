import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { hasStatus } from "../../kube/api.ts";
import { faultOf, messageOf } from "../../plumbing/errors.ts";
import type { Material } from "./certificates.ts";
import { readCertificate } from "./files.ts";

export interface CertificateSource<T = Material> {
  /** Polled and not watched: a mounted Secret changes by a swap of links, which file watchers miss. */
  readonly pollMs: number;
  load(): Promise<T>;
}

/** Yields each time the source loads, at its pace. A fault is logged once, and tried again. */
async function* loadsOf<T>(
  { pollMs, load }: CertificateSource<T>,
  log: Logger,
  signal: AbortSignal,
): AsyncGenerator<T> {
  let fault: string | undefined;
  while (!signal.aborted) {
    let pauseMs = pollMs;
    try {
      yield await load();
      fault = undefined;
    } catch (error) {
      // Another replica wrote first, and what it wrote can be read at once.
      if (hasStatus(error, 409)) pauseMs = 100;
      else if (messageOf(error) !== fault) log.warn(faultOf(error), "could not load the certificate");
      fault = messageOf(error);
    }
    await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
  }
}

/** Undefined if `signal` is aborted first. */
export async function firstCertificate(
  source: CertificateSource,
  log: Logger,
  signal: AbortSignal,
): Promise<Material | undefined> {
  for await (const material of loadsOf(source, log, signal)) return material;
  return undefined;
}

/** The last good certificate stays in use while the source is broken, or half written. */
export async function keepCurrent<T>(
  inUse: { update(next: T): void },
  source: CertificateSource<T>,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  for await (const material of loadsOf(source, log, signal)) inUse.update(material);
}

/** The file of `--client-ca`. It is followed apart from the certificate, so that a fault in one stops only itself. */
export class ClientAuthority {
  readonly #file: string;
  #current: string;

  constructor(file: string) {
    this.#file = file;
    this.#current = readCertificate(file);
  }

  /** PEM. */
  get current(): string {
    return this.#current;
  }

  /** Resolves when `signal` is aborted. */
  follow(onChange: () => void, log: Logger, signal: AbortSignal): Promise<void> {
    const update = (next: string): void => {
      if (next === this.#current) return;
      this.#current = next;
      onChange();
      log.info({ file: this.#file }, "loaded the client authority");
    };
    return keepCurrent({ update }, { pollMs: 1000, load: async () => readCertificate(this.#file) }, log, signal);
  }
}
