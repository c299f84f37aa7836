import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { until } from "../support/until.js";
import { agentOf, failure, folderWith, livingIn, NODE, setEnv } from "./support.js";

function shell(script, { args = [], ...members } = {}) {
  const files = { agent: `#!/bin/sh\n${script}` };
  return agentOf({ protocol: "cli", entry_point: ["./agent", ...args], files, ...members });
}

const ECHO = "printf '<%s>' \"$@\"";

test("the task is one argument, whatever is in it", async () => {
  const agent = await shell(ECHO, { args: ["{task}", "*", "$HOME"] });
  const task = "a b; `touch x` $(touch x) '\" ${env:HOME} $& {task}\n";
  expect(await agent.call({ task })).toMatchObject({ output: { text: `<${task}><*><$HOME>` } });
});

test.each([
  ["its command", { args: ["{task}", "--"] }],
  ["its rollback", { rollback_endpoint: ["./agent", "{task}"] }],
])("a task that would be a flag of %s is not sent", async (_, members) => {
  const agent = await shell("touch ran", members);
  expect(await agent.call({ task: "--force" })).toMatchObject(
    failure("unreachable", 'put "--" before "{task}"', { acted: false, retry: false }),
  );
  expect(existsSync(join(agent.folder, "ran"))).toBe(false);
});

test('after "--" a task may start with a dash', async () => {
  const agent = await shell(ECHO, { args: ["--", "{task}"] });
  expect(await agent.call({ task: "--force" })).toMatchObject({ output: { text: "<--><--force>" } });
});

test.each(["claude", "codex"])("the manual's entry for %s gives it the task once, and the input", async (id) => {
  const manual = readFileSync(new URL("../../docs/reference/protocols.md", import.meta.url), "utf8");
  const entry = parse(/^- id: claude[^`]+/m.exec(manual)[0]).find((entry) => entry.id === id);
  const bin = folderWith({ [id]: `#!/bin/sh\n${ECHO}; cat` });
  setEnv({ PATH: `${bin}:${process.env.PATH}`, ANTHROPIC_API_KEY: "unused" });
  const { output } = await (await agentOf({ ...entry, id: "a", cwd: "." })).call();

  expect(output.text.match(/Book it|Ä-1/g)).toEqual(["Book it", "Ä-1"]);
  expect(output.text.includes("<--skip-git-repo-check>")).toBe(id === "codex");
});

test("the environment has the basics and what the entry names, and nothing else", async () => {
  setEnv({ REDIS_PASSWORD: "secret", REGION: "eu" });
  const agent = await agentOf({
    protocol: "cli",
    entry_point: [NODE, "-p", "JSON.stringify(process.env)"],
    env: { WHERE: "${env:REGION}-1" },
  });
  const { output } = await agent.call();
  expect(output).toMatchObject({ PATH: process.env.PATH, WHERE: "eu-1" });
  expect(Object.keys(output).filter((name) => /REDIS|REGION|VITEST/.test(name))).toEqual([]);
});

test("the cwd and the program are found from the registry's folder", async () => {
  const agent = await shell('printf %s "$(pwd -P)"', { cwd: "work" });
  expect(await agent.call()).toMatchObject(failure("unreachable", "its cwd, work, does not exist"));
  mkdirSync(join(agent.folder, "work"));
  expect(await agent.call()).toMatchObject({ output: { text: join(agent.folder, "work") } });
});

test.each([
  ["has a NUL", "a\0b"],
  ["is too long for an argument", "x".repeat(3_000_000)],
])("a task that %s is unreachable", async (_, task) => {
  const agent = await shell(ECHO, { args: ["{task}"] });
  expect(await agent.call({ task })).toMatchObject({ reason: "unreachable", acted: false });
});

test("a program need not read its request, or print a reply", async () => {
  const agent = await shell("exit 0");
  expect(await agent.call({ input: "x".repeat(1_000_000) })).toMatchObject({ kind: "success", output: {} });
});

test("a failure has the exit status, the reply's side effects and the end of stderr", async () => {
  const agent = await shell(
    `yes noise | head -c 9000000 >&2; echo disk full >&2; echo '{"side_effects": [1]}'; exit 3`,
  );
  const outcome = await agent.call();
  expect(outcome).toMatchObject({ reason: "agent_error", sideEffects: [1] });
  expect(outcome.message).toMatch(/^it exited with status 3; stderr: .{250,300} disk full$/);
});

test.each([
  ["what is shown", `printf '%s%0295d' "$TOKEN" 0`],
  ["what is kept", `printf '%s%16372s' "$TOKEN" ''`],
])("no part of a secret is left where %s of stderr begins", async (_, print) => {
  setEnv({ TOKEN: "QQQQQQQQ-hunter2-ZZZZZZZZ" });
  const agent = await shell(`${print} >&2; exit 1`, { env: { TOKEN: "${env:TOKEN}" } });
  const { message } = await agent.call();
  expect(message).toContain("stderr: ");
  expect(message).not.toContain("Z");
});

test.each([
  ["endless", "exec yes", "larger than the limit"],
  ["not UTF-8", "printf 'Caf\\351'", "not UTF-8"],
])("output that is %s is an agent_error", async (_, script, message) => {
  const agent = await shell(script);
  expect(await agent.call()).toMatchObject(failure("agent_error", message, { acted: true }));
});

test("a child that is left behind does not hold up the call, and is killed", async () => {
  const agent = await shell("sleep 600 & echo $$");
  const { kind, output: group } = await agent.call();
  expect([kind, livingIn(group)]).toEqual(["success", []]);
});

test("a daemon that keeps stdout open does not hold up the call", async () => {
  const script = `const daemon = child_process.spawn("sleep", ["600"], { detached: true, stdio: "inherit" });
    daemon.unref(); console.log(String(daemon.pid))`;
  const agent = await agentOf({ protocol: "cli", entry_point: [NODE, "-e", script] });
  const { kind, output: daemon } = await agent.call();
  onTestFinished(() => void process.kill(daemon));
  expect([kind, livingIn(daemon)]).toEqual(["success", [String(daemon)]]);
});

test("exiting with 0 on SIGTERM is no success, but the side effects it lists are kept", async () => {
  const agent = await shell(`trap 'echo "{\\"side_effects\\": [1]}"; exit 0' TERM; sleep 600 & echo $$ > group; wait`);
  const outcome = agent.call();
  const file = join(agent.folder, "group");
  const group = await until(() => existsSync(file) && Number(readFileSync(file, "utf8")));
  agent.stop("timeout");

  expect(await outcome).toMatchObject({ reason: "outcome_unknown", sideEffects: [1] });
  expect(livingIn(group)).toEqual([]);
});
