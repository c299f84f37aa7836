// mcp-stdio.js URL [legacy | brittle]. A brittle server exits unless its first message is `initialize`.
import { spawn } from "node:child_process";
import { serveStdio, StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { mcpServer } from "./mcp.js";

const [url, era] = process.argv.slice(2);
const create = () => mcpServer(url, () => process.exit(1));

if (process.env.FORK) spawn("sleep", ["600"], { stdio: "inherit" }).unref();
if (era === "brittle") process.stdin.once("data", (line) => line.includes('"initialize"') || process.exit(1));
console.log("a line that is no message");
if (era) await create().connect(new StdioServerTransport());
else serveStdio(create);
