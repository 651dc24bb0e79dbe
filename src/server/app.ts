import type { Server, ServerOptions } from "node:https";
import type { Socket } from "node:net";
import { promisify } from "node:util";
import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import type { Logger } from "pino";
import { LOOKUP_DEADLINE_MS } from "../engine/engine.ts";
import { REVIEW_TYPES, type Request } from "../engine/request.ts";
import { failedOpen } from "../engine/verdict.ts";
import { parseAs, UnreadableError } from "../objects/unreadable.ts";
import { messageOf } from "../plumbing/errors.ts";
import { printable } from "../plumbing/text.ts";
import { Bodies, type Unread } from "./overload.ts";
import { FORWARDED, NOT_LEADER } from "./relay.ts";
import { type Answer, answerTo, type Reviewer, requestOf, reviewSchema } from "./review.ts";

export interface AppOptions {
  readonly review: Reviewer;
  /** Why the server should get no traffic at the moment, if it should not. */
  readonly unready: () => string | undefined;
  /** Why it may not write or remove its marks, if it may not. That is no reason to restart it or to stop calling it. */
  readonly forbidden?: () => string | undefined;
  readonly log: Logger;
  /** Without it the app speaks plain HTTP, which only tests want. */
  readonly tls?: ServerOptions;
  /** Whether a connection may send reviews. Without it, any may. */
  readonly admits?: (socket: Socket) => boolean;
  /** Set among replicas. */
  readonly isLeader?: () => boolean;
}

export type App = FastifyInstance<Server>;

/** The API server keeps an idle connection for 90 s, and does not retry a POST that meets one we have closed. */
const KEEP_ALIVE_MS = 120_000;

/** The API server has given up on any review that is older. */
const CLOSE_GRACE_MS = 2000;

const PROBLEMS: Readonly<Record<string, string>> = {
  FST_ERR_CTP_INVALID_MEDIA_TYPE: "The Content-Type must be application/json.",
};

/** Half of the API server's `?timeout=`, which it rounds up to a second, and no more than our own limit. */
function deadlineOf({ query }: FastifyRequest): number {
  const seconds = Number(/^(\d+)s$/.exec(String((query as { timeout?: unknown }).timeout))?.[1]);
  return seconds > 0 ? Math.min(LOOKUP_DEADLINE_MS, seconds * 500) : LOOKUP_DEADLINE_MS;
}

function problem(statusCode: number, code: string, message: string): Error {
  return Object.assign(new Error(message), { statusCode, code });
}

/** Without a uid there is no answer that the API server would take. */
function unreadRequest({ uid, why }: Unread, phase: Request["phase"]): Request & { readonly uid: string } {
  if (uid) return { uid, phase, operation: "", group: "", kind: "", object: undefined, unread: why };
  throw problem(
    413,
    "FST_ERR_CTP_BODY_TOO_LARGE",
    `The body was not read, and does not start with a uid: ${why.message}.`,
  );
}

export function buildApp({ review, unready, forbidden, log, tls, admits, isLeader }: AppOptions): App {
  const app = Fastify({
    https: tls ?? null,
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: 30_000,
    return503OnClosing: false,
  });
  // Nothing here merges a body into another object, and a user's map may have any key.
  const jsonParser = app.getDefaultJsonParser("ignore", "ignore");
  const parseJson = promisify<FastifyRequest, string, unknown>(jsonParser);
  const bodies = new Bodies();
  app.removeAllContentTypeParsers();
  // The routes read their own bodies.
  app.addContentTypeParser("application/json", (_request, _body, done) => done(null));
  // The API server keeps spare connections that never carried a request. Node does not count those as idle.
  app.addHook("preClose", async () => {
    setTimeout(() => app.server.closeAllConnections(), CLOSE_GRACE_MS).unref();
  });

  app.setErrorHandler((error: FastifyError, request, reply) => {
    const isReviewFault = error instanceof UnreadableError;
    const statusCode = isReviewFault ? 400 : (error.statusCode ?? 500);
    const body = {
      statusCode,
      code: isReviewFault ? "INVALID_REVIEW" : error.code,
      message: PROBLEMS[error.code] ?? printable(error.message),
    };
    if (statusCode >= 500) log.error({ url: request.url, ...body, err: error }, "bad request");
    else if (statusCode !== NOT_LEADER) log.warn({ url: request.url, ...body }, "bad request");
    return reply.code(statusCode).send(body);
  });

  async function answer(
    phase: Request["phase"],
    body: string | Unread,
    call: FastifyRequest,
    reply: FastifyReply,
  ): Promise<Answer> {
    const request =
      typeof body === "string"
        ? requestOf(parseAs("Not an AdmissionReview v1", reviewSchema, await parseJson(call, body)), phase)
        : unreadRequest(body, phase);
    if (call.headers[FORWARDED] && isLeader?.() === false)
      throw problem(NOT_LEADER, "NOT_HOLDER", "This replica does not hold the Lease.");
    // The API server opens its next connection to a replica that is staying.
    if (unready()) reply.header("connection", "close");
    try {
      return answerTo(request.uid, await review(request, deadlineOf(call)));
    } catch (error) {
      log.error({ err: error }, "review failed");
      return answerTo(request.uid, failedOpen("error", messageOf(error)));
    }
  }

  const authenticate = async ({ socket }: FastifyRequest): Promise<void> => {
    if (!admits?.(socket))
      throw problem(401, "NO_CLIENT_CERTIFICATE", "A client certificate from --client-ca is required.");
  };
  for (const phase of new Set(REVIEW_TYPES.map((type) => type.phase))) {
    app.post(`/${phase}`, admits ? { onRequest: authenticate } : {}, (call, reply) =>
      bodies.read(call.raw, (body) => answer(phase, body, call, reply)),
    );
  }

  app.get("/healthz", async () => "ok\n");
  for (const [path, fault] of Object.entries({ "/readyz": unready, "/healthz/marks": forbidden })) {
    app.get(path, async (_request, reply) => {
      const why = fault?.();
      return reply.code(why ? 503 : 200).send(`${why ?? "ok"}\n`);
    });
  }
  return app;
}
