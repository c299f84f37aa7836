import { pino } from "pino";
import { Client } from "../../src/client/client.js";
import { createApp } from "../../src/server/app.js";
import { MemoryServer } from "../../src/store/memory/server.js";
import { MemoryStore } from "../../src/store/memory/store.js";
import { code, table } from "./markdown.js";

interface Schema {
  $ref?: string;
  type?: string;
  enum?: unknown[];
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
}

type Content = Record<string, { schema: Schema }>;

interface Operation {
  summary: string;
  security: { token?: string[] }[];
  parameters?: { name: string; in: string; required: boolean; schema: Schema }[];
  requestBody?: { content: Content };
  responses: Record<string, { description: string; content?: Content }>;
}

export async function routesPage(): Promise<string[]> {
  const sections = Object.entries(await servedPaths()).flatMap(([path, methods]) =>
    Object.entries(methods).flatMap(([method, operation]) => sectionOf(`${method.toUpperCase()} ${path}`, operation)),
  );
  return [
    "# HTTP routes",
    "These are the routes of `invoq serve`. `GET /v1/openapi.json` has the whole schema of each request and reply.\n" +
      "[HTTP API](http-api.md) explains tokens, paging, streams and errors. `POST /mcp` is under [MCP tools](mcp.md).",
    ...sections,
  ];
}

async function servedPaths(): Promise<Record<string, Record<string, Operation>>> {
  const client = new Client(new MemoryStore(new MemoryServer(Date.now())), "library");
  const { token } = await client.tokens.create("docs", { rights: ["operate"] });
  const app = createApp(client, pino({ level: "silent" }));
  const response = await app.request("/v1/openapi.json", { headers: { Authorization: `Bearer ${token}` } });
  if (!response.ok) throw new Error(`/v1/openapi.json has answered ${response.status}`);
  return (await response.json()).paths;
}

function sectionOf(title: string, operation: Operation): string[] {
  const replies = Object.entries(operation.responses)
    .filter(([status]) => status !== "default")
    .map(([status, { description, content = {} }]) => {
      const bodies = Object.entries(content).map(([type, { schema }]) => `${typeOf(schema)}, as ${code(type)}`);
      return `- ${status}: ${description}${bodies.map((body) => ` The reply is ${body}.`).join("")}`;
    });
  return [
    `## ${code(title)}`,
    `${operation.summary} ${accessOf(operation)}`,
    table(["Takes", "In", "Type", "Required"], fieldsOf(operation)),
    replies.join("\n"),
  ];
}

function accessOf({ security }: Operation): string {
  const ways = security.map(({ token }) => (token ? `the right ${code(token.join())}` : "the call's `callback_token`"));
  return `It needs ${ways.join(" or ") || "no token"}.`;
}

function fieldsOf({ parameters = [], requestBody }: Operation): string[][] {
  const { properties = {}, required = [] } = requestBody?.content["application/json"].schema ?? {};
  const body = Object.entries(properties).map(([name, schema]) => ({
    name,
    in: "body",
    required: required.includes(name),
    schema,
  }));
  return [...parameters, ...body]
    .filter((field) => field.in !== "path")
    .map((field) => [code(field.name), field.in, typeOf(field.schema), field.required ? "yes" : ""]);
}

function typeOf(schema: Schema): string {
  if (schema.$ref) return code(schema.$ref.replace(/.*\//, ""));
  if (schema.enum) return schema.enum.map(String).map(code).join(", ");
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" or ");
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  return schema.type ?? "any JSON";
}
