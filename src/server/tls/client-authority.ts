import type { Logger } from "pino";
import { readCertificate } from "./files.ts";
import { keepCurrent } from "./reload.ts";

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
