// Describes the routes with the very schemas that check their requests, and those that type their replies.
import { z } from "zod";
import { components, health } from "./replies.js";
import type { Route } from "./route.js";

const HEALTH = {
  operationId: "checkHealth",
  summary: "Whether the server can reach Redis.",
  security: [],
  responses: responsesOf({ reply: health }),
};

export function openApiDocument(routes: Route[]): object {
  const paths: Record<string, object> = { "/health": { get: HEALTH } };
  for (const route of routes) {
    const path = route.path.replace(":id", "{id}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operationOf(route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "invoq", version: "1" },
    paths,
    components: {
      schemas: componentSchemas(),
      securitySchemes: {
        token: { type: "http", scheme: "bearer", description: "From `invoq tokens create`." },
        callback: { type: "http", scheme: "bearer", description: "The `callback_token` that a call was sent with." },
      },
    },
  };
}

function referenceTo(id: string): string {
  return `#/components/schemas/${id}`;
}

/** Replies may gain members, so they are described as input, which allows others. */
function componentSchemas(): object {
  const { schemas } = z.toJSONSchema(components, { uri: referenceTo, io: "input", unrepresentable: "any" });
  return Object.fromEntries(Object.entries(schemas).map(([id, { $schema, $id, ...schema }]) => [id, schema]));
}

function operationOf(route: Route): object {
  const { name, summary, rights, callback, path, query, headers, body } = route;
  const id = path.includes(":id") ? z.object({ id: z.string() }) : undefined;
  return {
    operationId: name,
    summary,
    security: [...rights.map((right) => ({ token: [right] })), ...(callback ? [{ callback: [] }] : [])],
    parameters: [...parametersOf("path", id), ...parametersOf("query", query), ...parametersOf("header", headers)],
    ...(body && { requestBody: { required: !body.safeParse({}).success, content: json(schemaOf(body)) } }),
    responses: responsesOf(route),
  };
}

function parametersOf(place: string, members: z.ZodType = z.object()): object[] {
  const { properties = {}, required = [] } = schemaOf(members);
  return Object.entries(properties).map(([name, schema]) => ({
    name,
    in: place,
    required: required.includes(name),
    schema,
  }));
}

function responsesOf({
  statuses = { 200: "Done." },
  reply,
  streams,
}: Pick<Route, "statuses" | "reply" | "streams">): object {
  const schema = { $ref: referenceTo(components.get(reply)?.id ?? "") };
  const content = streams ? { "text/event-stream": { schema } } : json(schema);
  const successes = Object.entries(statuses).map(([status, description]): [string, object] => [
    status,
    status === "204" ? { description } : { description, content },
  ]);
  const refusal = { description: "Refused, with the cause.", content: json({ $ref: referenceTo("Error") }) };
  return { ...Object.fromEntries(successes), default: refusal };
}

function schemaOf(schema: z.ZodType): z.core.JSONSchema.JSONSchema {
  const { $schema, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}

function json(schema: object): object {
  return { "application/json": { schema } };
}
