import { ANY_VALUE } from "../cluster/drivers/table.ts";
import type { Config } from "../config/schema.ts";
import { COPIED_POD, DO_NOT_DISRUPT, SELECTED_NODE } from "../objects/labels.ts";

/** Which labels and annotations of pods, claims and volumes are read. The server's cache keeps no others. */
export function keysRead({ drivers }: Config): (key: string, value: string) => boolean {
  const keys = new Set<string | undefined>([DO_NOT_DISRUPT, SELECTED_NODE, COPIED_POD]);
  const pairs = new Map<string, string[]>();
  for (const driver of drivers) {
    const { volumeShownBy, retiredAnnotation, closingAnnotation, headroom, release, requestAttributes } = driver;
    const named = [
      volumeShownBy?.key,
      retiredAnnotation,
      closingAnnotation,
      headroom?.label,
      headroom?.placeholderLabel,
      release?.label,
    ];
    for (const key of [...named, ...Object.values(requestAttributes ?? {}).flat()]) keys.add(key);
    // Nearly every pod has some of these keys, such as app.kubernetes.io/name, but with another value.
    for (const [key, value] of Object.entries(driver.labels)) {
      if (value === ANY_VALUE) keys.add(key);
      else pairs.set(key, [...(pairs.get(key) ?? []), value]);
    }
  }
  return (key, value) =>
    keys.has(key) || key.startsWith("slotkeeper.io/") || (pairs.get(key)?.includes(value) ?? false);
}
