import { forecast } from "./forecast.ts";
import { hold } from "./hold.ts";
import type { MarkKind } from "./kind.ts";
import { limit } from "./limit.ts";
import { marker } from "./marker.ts";
import { taint } from "./taint.ts";

export const MARK_KINDS: readonly MarkKind[] = [marker, taint, hold, forecast, limit];
