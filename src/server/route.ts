// A route is data: the app, the guard and the OpenAPI document are all made from it.
import type { Context, Env } from "hono";
import { z } from "zod";
import type { Client } from "../client/client.js";
import { parse } from "../util/options.js";
import { admit, type Access, type Principal } from "./access.js";
import { readBody } from "./body.js";

interface Request<Query, Headers, Body> {
  client: Client;
  caller: Principal;
  /** The `:id` in the path. */
  id: string;
  query: Query;
  headers: Headers;
  body: Body;
  setStatus: Context["status"];
}

interface Definition<Query, Headers, Body> extends Access {
  /** The operation's id, which generated clients name their methods after. */
  name: string;
  summary: string;
  query?: z.ZodType<Query>;
  /** By their names in lower case. */
  headers?: z.ZodType<Headers>;
  body?: z.ZodType<Body>;
  /** What the statuses of success mean. Default: 200. */
  statuses?: Record<number, string>;
  handle(request: Request<Query, Headers, Body>): object | Promise<object>;
}

export interface Route extends Definition<unknown, unknown, unknown> {
  method: "GET" | "POST";
  path: string;
}

/** What a route does not take is refused, not ignored. */
const NOTHING = z.strictObject({});

/** Gives `handle` the types of the schemas beside it. */
export function route<Query, Headers, Body>(
  method: Route["method"],
  path: string,
  definition: Definition<Query, Headers, Body>,
): Route {
  return { method, path, ...definition };
}

export async function answer(route: Route, client: Client, { req, status }: Context<Env, string>): Promise<object> {
  // First, so that a stranger's body is never read.
  const caller = await admit(client, route, req);
  return route.handle({
    client,
    caller,
    id: req.param("id") ?? "",
    query: parse(route.query ?? NOTHING, req.query(), "query"),
    headers: route.headers && parse(route.headers, req.header()),
    body: parse(route.body ?? NOTHING, await readBody(req.raw), "body"),
    setStatus: status,
  });
}
