// A registry entry for each protocol, whose counterpart relays `act`, `undo` and `status` to the outside world.
import { pathToFileURL } from "node:url";
import { serveMcp } from "./counterparts/mcp-http.js";
import { counterpart, deadUrl, NODE } from "./support.js";

const tools = { protocol: "mcp", entry_point: "act", rollback_endpoint: "undo", status_endpoint: "status" };

export const PROTOCOLS = {
  http: {
    entry: (url) => ({
      protocol: "http",
      entry_point: `${url}/act`,
      rollback_endpoint: `${url}/undo`,
      status_endpoint: `${url}/status`,
    }),
    absent: async () => ({ entry_point: await deadUrl() }),
    withSecret: () => ({ headers: { authorization: "${env:TOKEN}" } }),
  },
  cli: {
    entry: (url) => ({
      protocol: "cli",
      entry_point: [NODE, counterpart("cli.js"), `${url}/act`],
      rollback_endpoint: [NODE, counterpart("cli.js"), `${url}/undo`],
      status_endpoint: [NODE, counterpart("cli.js"), `${url}/status`],
    }),
    absent: () => ({ entry_point: ["./no-such-program"] }),
    withSecret: () => ({ env: { TOKEN: "${env:TOKEN}" } }),
  },
  function: {
    entry: (url) => ({
      protocol: "function",
      entry_point: "./agent.mjs#act",
      rollback_endpoint: "./agent.mjs#undo",
      status_endpoint: "./agent.mjs#status",
      files: {
        "agent.mjs": `import { relayTo } from "${pathToFileURL(counterpart("function.js"))}";
          export const act = relayTo("${url}/act"), undo = relayTo("${url}/undo"), status = relayTo("${url}/status");`,
      },
    }),
    withSecret: () => ({ description: "${env:TOKEN}" }),
  },
  "mcp over stdio": {
    entry: (url) => ({ ...tools, server: [NODE, counterpart("mcp-stdio.js"), url] }),
    absent: () => ({ server: ["./no-such-program"] }),
    withSecret: () => ({ env: { TOKEN: "${env:TOKEN}" } }),
  },
  "mcp over http": {
    entry: async (url) => ({ ...tools, server: (await serveMcp(url)).url }),
    absent: async () => ({ server: await deadUrl() }),
    withSecret: () => ({ headers: { authorization: "${env:TOKEN}" } }),
  },
};
