const QUANTITY = /^([+-]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))(?:([numkMGTPE]|[KMGTPE]i)|[eE]([+-]?\d{1,2}))?$/;

const DECIMAL_EXPONENT: Readonly<Record<string, number>> = {
  n: -9,
  u: -6,
  m: -3,
  k: 3,
  M: 6,
  G: 9,
  T: 12,
  P: 15,
  E: 18,
};
const BINARY_EXPONENT: Readonly<Record<string, number>> = { Ki: 10, Mi: 20, Gi: 30, Ti: 40, Pi: 50, Ei: 60 };

export const MIB = 2 ** 20;

/** A Kubernetes quantity times 10^scale, rounded up as the scheduler does. Undefined if it is not a quantity. */
function scaled(quantity: string | number, scale: number): number | undefined {
  const match = QUANTITY.exec(String(quantity).trim());
  if (!match) return undefined;
  const [, digits, suffix = "", exponent = "0"] = match;
  // Shifting the exponent in the text keeps 1.1 cores at 1100m, where 1.1 * 1000 would round up to 1101.
  const decimal = Number(`${digits}e${Number(exponent) + (DECIMAL_EXPONENT[suffix] ?? 0) + scale}`);
  return Math.ceil(decimal * 2 ** (BINARY_EXPONENT[suffix] ?? 0));
}

export function parseMillicores(quantity: string | number): number | undefined {
  return scaled(quantity, 3);
}

/** Bytes, or a plain count such as `pods`. */
export function parseUnits(quantity: string | number): number | undefined {
  return scaled(quantity, 0);
}

export function formatMillicores(millicores: number): string {
  return `${millicores}m`;
}

export function formatBytes(bytes: number): string {
  return `${Math.ceil(bytes / MIB)}Mi`;
}

const SIZE_UNITS = ["Ki", "Mi", "Gi", "Ti"];

/** A volume's size, in the largest unit that it fills: `80Gi`, `109.9Gi`. */
export function formatSize(bytes: number): string {
  const power = SIZE_UNITS.filter((_, below) => bytes >= 1024 ** (below + 1)).length;
  return `${Number((bytes / 1024 ** power).toFixed(1))}${SIZE_UNITS[power - 1] ?? ""}`;
}
