import { type Document, NO_TOLERANCE, type Tolerance } from "./document.ts";
import { parseJson } from "./json.ts";
import { type Dialect, parseYaml } from "./yaml.ts";

/** `kubectl cluster-info dump` prints each container's log between its lists. Line breaks stay, so that lines keep their numbers. */
function withoutLogs(text: string): string {
  const [objects = "", ...logs] = text.split(/^==== START logs for container /m);
  const blanked = logs.map((log) => {
    const last = /==== END logs for container .*/.exec(log);
    const end = last ? last.index + last[0].length : log.length;
    return log.slice(0, end).replace(/[^\n]+/g, "") + log.slice(end);
  });
  return objects + blanked.join("");
}

/** The documents in a manifest or a config file. */
export function parseDocuments(
  written: string,
  file: string,
  dialect: Dialect,
  tolerance: Tolerance = NO_TOLERANCE,
): Document[] {
  // Files joined by `cat` keep their BOMs, and the YAML parser does not end a line at a lone CR.
  const text = withoutLogs(written.replace(/\r\n?/g, "\n").replace(/^\uFEFF/gm, ""));
  try {
    // JSON is read much faster so. Only parsing tells JSON from YAML, which may also start with `{`.
    return parseJson(text, file, tolerance);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return parseYaml(text, file, dialect, tolerance);
  }
}
