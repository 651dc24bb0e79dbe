import type { Kind } from "../model/kinds.ts";
import { forecast } from "./forecast.ts";
import { hold } from "./hold.ts";
import type { MarkKind } from "./kind.ts";
import { limit, limitCopy } from "./limit.ts";
import { marker } from "./marker.ts";
import { taint } from "./taint.ts";

export const MARK_KINDS: readonly MarkKind[] = [marker, taint, hold, forecast, limitCopy, limit];

/** The kinds of object that bear marks. Nodes come before CSINodes, so that Karpenter reads a limit that was opened. */
export const MARKED_KINDS: readonly Kind[] = [...new Set(MARK_KINDS.map(({ on }) => on))];
