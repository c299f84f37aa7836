import { join } from "node:path";
import { expect, test } from "vitest";
import { driving, failure, folderWith, load, setEnv } from "./support.js";

/** The members start on line 4. */
function loadEntry(members, queues?) {
  const registry = ["agents:", "  - id: a", ...["status: available", ...members].map((line) => `    ${line}`)];
  const files = { "agent.mjs": "export const book = () => {};", "broken.mjs": "throw new Error('no database');" };
  return load(join(folderWith({ ...files, "registry.yaml": registry.join("\n") }), "registry.yaml"), queues);
}

function said({ diagnostics }) {
  return diagnostics.map(({ location, message, suggestion }) => `${location.line}: ${message} ${suggestion}`);
}

const HTTP = ["protocol: http", "entry_point: http://127.0.0.1/book"];
const CLI = ["protocol: cli", "entry_point: [book]"];

test.each([
  [["protocol: htp"], '4: "protocol": must be one of http, cli, function, mcp. Did you mean "http"?'],
  [[], '2: "protocol" is missing. Add it.'],
  [["protocol: http"], '2: "entry_point" is missing. Add it.'],
  [["protocol: http", "entry_point: localhost/book"], '5: "entry_point": must be an http or https URL.'],
  [[...HTTP, "rolback_endpoint: x"], '6: "rolback_endpoint" means nothing here. Did you mean "rollback_endpoint"?'],
  [[...HTTP, "cwd: x"], '6: "cwd" means nothing here. Remove it'],
  [[...HTTP, "read_only: yes"], '6: "read_only": must be true or false.'],
  [[...HTTP, "capabilities: book"], '6: "capabilities": must be a list'],
  [[...HTTP, "concurrency: 0"], '6: "concurrency": must be at least 1.'],
  [[...HTTP, "concurrency: 1.5"], '6: "concurrency": must be a whole number.'],
  [[...HTTP, "timeout: 30"], '6: "timeout": 30 is not a duration'],
  [[...HTTP, "headers:", "  A B: x"], '7: "A B": cannot be the name of a header.'],
  [[...HTTP, "headers:", "  Key: ${ENV:KEY}"], '7: "Key": write a variable as ${env:NAME}'],
  [[...HTTP, "headers:", "  Key: ${KEY}"], '7: "Key": write a variable as ${env:NAME}'],
  [[...HTTP, "signing_secret: hunter2"], '6: "signing_secret": must be "whsec_"'],
  [[...HTTP, "output_schema: {type: text}"], '6: Agent "a" has a faulty "output_schema": schema is invalid: data/type'],
  [["protocol: cli", "entry_point: book --now"], '5: "entry_point": must be a list of the program and its arguments'],
  [["protocol: cli", "entry_point: []"], '5: "entry_point": must start with the program.'],
  [["protocol: cli", 'entry_point: ["{task}"]'], '5: "entry_point": must start with the program.'],
  [["protocol: cli", 'entry_point: [book, "--task={task}"]'], '5: "entry_point": "{task}" must be a whole argument'],
  [["protocol: cli", "entry_point: [book, {task}]"], '5: Item 2 of "entry_point": must be text. Put it in quotes.'],
  [[...CLI, "env: {PORT: 80}"], '6: "PORT": must be text. Put it in quotes.'],
  [["protocol: function", "entry_point: ./agent.mjs"], '5: "entry_point": must name a file and its export'],
  [
    ["protocol: function", "entry_point: ./agent.mjs#boook"],
    '5: Agent "a" needs a function "boook", which ./agent.mjs does not export. Did you mean "book"?',
  ],
  [["protocol: function", "entry_point: ./broken.mjs#book"], '5: Agent "a" has a module that does not load'],
  [["protocol: mcp", "entry_point: book"], '2: "server" is missing.'],
  [["protocol: mcp", "entry_point: book", "server: node server.js"], '6: "server": must be a'],
  [["protocol: mcp", "entry_point: http://127.0.0.1", "server: [x]"], '5: "entry_point": must be the name of a tool'],
  [
    ["protocol: mcp", "entry_point: book", "server: [x]", "headers: {}"],
    '7: "headers": is only for a server that is a URL.',
  ],
])("%j is named with its line", async (members, text) => {
  expect(said(await loadEntry(members))).toEqual([expect.stringContaining(text)]);
});

const FROM_ENV = [
  "protocol: http",
  "entry_point: ${env:AGENT_URL}/book",
  "signing_secret: ${env:AGENT_SECRET}",
  "headers:",
  "  Key: ${env:AGENT_KEY}",
];

test("a worker names each variable that is not set", async () => {
  expect(said(await loadEntry(FROM_ENV)).sort()).toEqual([
    '5: Agent "a" needs the environment variable AGENT_URL. Set it for the worker.',
    '6: Agent "a" needs the environment variable AGENT_SECRET. Set it for the worker.',
    '7: Agent "a" needs the environment variable AGENT_KEY. Set it for the worker.',
  ]);
});

test("a worker checks what the variables hold, without showing it", async () => {
  setEnv({ AGENT_URL: "hunter2:80", AGENT_SECRET: "whsec_hunter2", AGENT_KEY: "hunter2\n" });
  const loaded = await loadEntry(FROM_ENV);
  expect(said(loaded).sort()).toEqual([
    expect.stringMatching(/^5: .*must be an http or https URL/),
    expect.stringMatching(/^6: .*24 to 64 bytes/),
    expect.stringMatching(/^8: .*has a line break/),
  ]);
  expect(JSON.stringify(loaded.diagnostics)).not.toContain("hunter2");
});

test("an agent on another queue may lack its variables, and is then unreachable from here", async () => {
  const { agents, diagnostics } = await loadEntry(FROM_ENV, ["other"]);
  expect(diagnostics).toEqual([]);
  expect(await driving(agents.get("a")).call()).toMatchObject(failure("unreachable", "AGENT_URL", { acted: false }));
});

test("an agent with direct: false takes calls from workflows only", async () => {
  const agent = (await loadEntry([...HTTP, "direct: false"])).agents.get("a");
  const order = { capabilities: [], hints: {} };
  expect(agent.refuses({ ...order, direct: true })).toMatchObject(failure("agent_unavailable", "only workflows"));
  expect(agent.refuses({ ...order, direct: false })).toBeNull();
});
