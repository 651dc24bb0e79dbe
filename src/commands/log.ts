import { type Logger, pino } from "pino";
import { inertLines } from "./terminal.ts";

export function loggerAt(level: string): Logger {
  return pino({
    level,
    base: null,
    hooks: { streamWrite: inertLines },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
  });
}
