export function groupsBy<T, K>(items: readonly T[], keyOf: (item: T) => K): Map<K, [T, ...T[]]> {
  const groups = new Map<K, [T, ...T[]]>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}

/** The largest first. */
export function groupsOf<T>(items: readonly T[], keyOf: (item: T) => string): [T, ...T[]][] {
  return [...groupsBy(items, keyOf).values()].sort((a, b) => b.length - a.length);
}

/** The first `most`, if each group gets its first place before any gets its second, so that none crowds out another. */
export function inTurns<T>(items: Iterable<T>, groupOf: (item: T) => string, most: number): T[] {
  const counts = new Map<string, number>();
  const turns: T[][] = [];
  for (const item of items) {
    const turn = counts.get(groupOf(item)) ?? 0;
    counts.set(groupOf(item), turn + 1);
    if (turn >= most) continue;
    turns[turn] ??= [];
    turns[turn].push(item);
  }
  return turns.flat().slice(0, most);
}
