/** The one write to a CSINode, for the server and the watchdog alike. */

import { LIMIT_PREFIX, type VolumeLimits } from "../objects/mark-keys.ts";

/**
 * Sets these drivers' counts, each at most the driver's own. Undefined restores that one, and a driver that is not named
 * is left. The list has no other address than the position, so this is good only for one version of the object.
 */
export function limitPatch(
  csiNode: VolumeLimits & { readonly resourceVersion?: string },
  counts: ReadonlyMap<string, number | undefined>,
): object[] | undefined {
  const keyOf = (driver: string): string => `/metadata/annotations/${LIMIT_PREFIX.replace("/", "~1")}${driver}`;
  const changes = [...counts].flatMap(([driver, wanted]): object[] => {
    const position = csiNode.drivers.indexOf(driver);
    const { count, own, isOurs } = csiNode.counts[position] ?? {};
    const path = `/spec/drivers/${position}/allocatable`;
    const set = (to: number | undefined): object =>
      to === undefined ? { op: "remove", path } : { op: "add", path, value: { count: to } };
    if (wanted === undefined || position < 0) {
      return csiNode.limited.includes(driver)
        ? [...(isOurs ? [set(own)] : []), { op: "remove", path: keyOf(driver) }]
        : [];
    }
    const next = Math.min(wanted, own ?? wanted);
    return isOurs && next === count
      ? []
      : [set(next), { op: "add", path: keyOf(driver), value: own === undefined ? String(next) : `${next}/${own}` }];
  });
  if (changes.length === 0) return undefined;
  const parent = csiNode.isAnnotated ? [] : [{ op: "add", path: "/metadata/annotations", value: {} }];
  return [{ op: "add", path: "/metadata/resourceVersion", value: csiNode.resourceVersion }, ...parent, ...changes];
}
