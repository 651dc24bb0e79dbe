import type { Scalar } from "yaml";

const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NULL = /^(|~|null|Null|NULL)$/;
const PREFIXED = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+)$/i;
const DECIMAL = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

/** YAML 1.1's booleans and octals, but no dates and no base 60. None of the library's schemas has that mix. */
export function kubectlValue({ type, tag, source: text = "" }: Scalar): string | number | boolean | null {
  if (tag ? !/:(int|float|bool|null)$/.test(tag) : type !== "PLAIN") return text;
  if (NULL.test(text)) return null;
  if (TRUE.test(text)) return true;
  if (FALSE.test(text)) return false;
  if (!/^[-+.\d]/.test(text)) return text;
  const digits = text.replaceAll("_", "");
  const [, sign, prefixed] = PREFIXED.exec(digits) ?? [];
  if (prefixed) return (sign === "-" ? -1 : 1) * Number(prefixed.replace(/^0(?=\d)/, "0o"));
  return DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}
