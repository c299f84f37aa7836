// Describes the routes with the very schemas that check their requests.
import { z } from "zod";
import type { Route } from "./route.js";

const errorBody = z.object({ error: z.object({ code: z.string(), message: z.string() }) });

const HEALTH = {
  operationId: "checkHealth",
  summary: "Whether the server can reach Redis.",
  security: [],
  responses: responsesOf(),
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
      schemas: { Error: schemaOf(errorBody) },
      securitySchemes: {
        token: { type: "http", scheme: "bearer", description: "From `invoq tokens create`." },
        callback: { type: "http", scheme: "bearer", description: "The `callback_token` that a call was sent with." },
      },
    },
  };
}

function operationOf({ name, summary, rights, callback, path, query, headers, body, statuses }: Route): object {
  const id = path.includes(":id") ? z.object({ id: z.string() }) : undefined;
  return {
    operationId: name,
    summary,
    security: [...rights.map((right) => ({ token: [right] })), ...(callback ? [{ callback: [] }] : [])],
    parameters: [...parametersOf("path", id), ...parametersOf("query", query), ...parametersOf("header", headers)],
    ...(body && { requestBody: { required: !body.safeParse({}).success, content: json(schemaOf(body)) } }),
    responses: responsesOf(statuses),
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

function responsesOf(statuses: Route["statuses"] = { 200: "Done." }): object {
  const successes = Object.entries(statuses).map(([status, description]): [string, object] => [
    status,
    { description, content: json({ type: "object" }) },
  ]);
  const refusal = { description: "Refused, with the cause.", content: json({ $ref: "#/components/schemas/Error" }) };
  return { ...Object.fromEntries(successes), default: refusal };
}

function schemaOf(schema: z.ZodType): z.core.JSONSchema.JSONSchema {
  const { $schema, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}

function json(schema: object): object {
  return { "application/json": { schema } };
}
