import { text } from "node:stream/consumers";
import { inputRequired, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import { relay } from "./relay.js";

/** @param crash Ends the connection without an answer. */
export function mcpServer(url, crash) {
  const server = new McpServer({ name: "counterpart", version: "1.0.0" });
  const tool = (name, answer) =>
    server.registerTool(name, { inputSchema: z.looseObject({}) }, async (args, { mcpReq }) => {
      const request = { ...args, meta: mcpReq._meta, pid: process.pid };
      return answer(await relay(`${url}/${name}`, request, mcpReq.signal).catch(crash));
    });
  const asText = async (response) => ({
    content: [{ type: "text", text: await text(response) }],
    isError: response.statusCode !== 200,
  });

  tool("act", asText);
  tool("undo", asText);
  tool("status", asText);
  tool("verbatim", async (response) => JSON.parse(await text(response)));
  tool("ask", () => inputRequired({ requestState: "again" }));
  return server;
}
