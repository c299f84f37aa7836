import { once } from "node:events";
import type { Command } from "commander";
import { actor } from "../../client/shapes.js";
import { messageOf } from "../../errors.js";
import { parse } from "../../util/options.js";
import { define, list, toldToStop } from "../command.js";
import { complain } from "../terminal.js";

export function addMcpCommand(program: Command): void {
  define(program, "mcp", "Offer workflows as tools to an MCP client, over stdio.")
    .examples("mcp --workflows refund,deploy --as claude")
    .requiredOption("--workflows <a,b>", "the workflows that it may start", list)
    .json("context", "for the agents among them: JSON, or @FILE")
    .actor("who asks for the runs")
    .withClient(async (client, { workflows, context, as }: { workflows: string[]; context?: unknown; as?: string }) => {
      const told = Promise.race([toldToStop(), once(process.stdin, "end")]);
      const { serveMcp } = await import("../../server/mcp.js");
      const onError = (error: unknown): void => complain(messageOf(error));
      const stop = await serveMcp(client, { name: parse(actor, as, "--as"), workflows, context, onError });
      await told;
      await stop();
    });
}
